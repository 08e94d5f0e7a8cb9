import base64
import os
import shutil
import statistics
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from autotune import FitOptions, fit
from autotune.report import write_report
from autotune.table import Leaf, Split

SCRIPT, FORMULA = "</script><script>document.title='ran'</script>", r"_$\frac$ <b>&amp; 行"


@pytest.fixture(scope="module")
def page():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program and os.environ.get("CI") != "true":
        pytest.skip("Chromium is not on PATH")
    assert program, "Chromium is not on PATH"
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        yield browser.new_page()
        browser.close()


def test_the_report_answers_in_order_from_one_file_and_fits_a_phone(page, results, fitted, tmp_path):
    table = replace(fitted.table, root=Split("n", 32, Leaf(("small",)), Leaf(("large",))))
    write_report(results, tmp_path / "r.html", table)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 400, "height": 800})
    page.goto((tmp_path / "r.html").as_uri())

    assert [each for each in requests if not each.startswith("data:")] == [page.url]
    assert page.locator("h2").all_inner_texts() == [
        "How much faster?",
        "What got slower?",
        "What is the rule?",
        "How far can it be trusted?",
    ]
    gain = statistics.geometric_mean(
        flat / (2**power + 1) if power <= 5 else 1 for flat in (40, 10) for power in range(8)
    )
    assert page.locator(".tiles b").first.inner_text() == f"{gain:.3f}x"
    slower = [row.split("\t") for row in page.locator("table").first.locator("tbody tr").all_inner_texts()]
    assert [(row[0], row[-1]) for row in slower] == [
        ("3.300x (one sample)", "type=q4 n=32"),
        ("1.700x (one sample)", "type=q4 n=16"),
    ]
    # The gain, the map and a crossover for each type. The fit's size curve does not describe an edited rule.
    assert page.evaluate("[...document.images].map(each => each.naturalWidth > 0)") == [True] * 4
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_leaf_whose_first_variant_seldom_has_a_time_counts_the_variants_that_were_scored(
    page, measure, tmp_path
):
    results = measure(large=SCRIPT, more=[("sm_90", "f16", 1, "rare", 1, "ok")])
    root = Split("n", 32, Leaf(("rare", SCRIPT)), Leaf(("small",)))
    write_report(results, tmp_path / "r.html", replace(fit(results).table, root=root))
    page.goto((tmp_path / "r.html").as_uri())

    remarks = page.locator(".tree .remark").all_inner_texts()
    assert [each.partition("; ")[2] for each in remarks] == [f"scored with {SCRIPT} on 11, rare on 1", ""]


def test_names_stay_text_in_the_page_its_plots_and_a_notebook(page, measure, tmp_path):
    results = measure(SCRIPT, FORMULA, types=("<img src=x>", "two\nlines\x01"))
    results = replace(results, run=replace(results.run, space=SCRIPT, fingerprint={SCRIPT: SCRIPT}))
    fitted = fit(results, FitOptions())
    write_report(results, tmp_path / "r.html", fitted)
    page.goto((tmp_path / "r.html").as_uri())

    assert page.title() == f"{SCRIPT} on sm_90"
    assert page.locator("script, img[src=x]").count() == 0
    assert SCRIPT in page.locator(".tree").inner_text()
    assert FORMULA in page.inner_text("body")
    svg = base64.b64decode(page.locator(".map img").get_attribute("src").partition(",")[2])
    texts = {" ".join(each.split()) for each in ElementTree.fromstring(svg).itertext()}
    assert {f"B {FORMULA}", "<img src=x>", r"two\nlines\x01"} <= texts

    for shown in (results, fitted.table, fitted):
        page.set_content(shown._repr_html_())
        assert page.locator("script, img").count() == 0
        assert FORMULA in page.inner_text("body")
