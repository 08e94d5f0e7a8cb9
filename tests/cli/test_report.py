import html
import re
from pathlib import Path

import pytest

AMD = Path(__file__).parents[2] / "results" / "amd-reports"


def text_of(path):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", path.read_text(encoding="utf-8"))).split())


@pytest.fixture
def timings(tmp_path):
    path = tmp_path / "timings.csv"
    path.write_text(
        "arch,type,variant,time_us,status\n"
        "gfx908,q4,a,1,ok\ngfx908,q4,b,2,ok\ngfx908,q8,a,,crashed\ngfx908,q8,b,3,ok\n"
        "gfx942,q4,b,5,ok\ngfx942,q4,c,4,ok\n"
    )
    return path


def test_without_a_table_each_arch_gets_a_quick_one_and_a_variant_keeps_its_colour(cli, timings, tmp_path):
    done = cli("report", timings, "--out", tmp_path / "r.html")
    assert done.status == 0, done.err
    text = text_of(tmp_path / "r.html")
    assert text.count("No table was given") == 2
    assert "crashed A a 1 type=q8" in text
    keys = set(re.findall(r"background:(#\w+);[^>]*>\w</span>(\w)<", (tmp_path / "r.html").read_text()))
    assert len(keys) == len(dict(keys)) == 3
    assert {name for _, name in keys} == {"a", "b", "c"}


def test_a_table_is_judged_on_its_own_arch_and_gives_the_same_bytes_twice(cli, timings, tmp_path):
    table, first, second = tmp_path / "t.json", tmp_path / "1.html", tmp_path / "2.html"
    cli("fit", timings, "--arch", "gfx908", "--incumbent", "b", "--out", table)
    assert "leaving out imported on gfx942" in cli("report", timings, "--table", table, "--out", first).err
    cli("report", timings, "--table", table, "--out", second)
    assert first.read_bytes() == second.read_bytes()
    # Twice as fast on one problem of two.
    assert "1.414x as fast as the incumbent" in text_of(first)

    wrong = cli("report", AMD / "gfx1100-alignment.csv", "--table", table, "--out", first)
    assert (wrong.status, first.read_bytes()) == (2, second.read_bytes())
    assert "'type'" in wrong.err


def test_results_in_which_everything_failed_still_show_the_causes(cli, tmp_path):
    (tmp_path / "t.csv").write_text("arch,n,variant,time,status\nx,1,a,,wrong\nx,1,b,,timeout\n")
    done = cli("report", tmp_path / "t.csv", "--out", tmp_path / "r.html")
    assert done.status == 0, done.err
    assert "timeout B b 1 n=1 wrong A a 1 n=1" in text_of(tmp_path / "r.html")


def test_the_report_does_not_replace_its_input(cli, timings):
    before = timings.read_bytes()
    assert cli("report", timings, "--out", timings).status == 2
    assert timings.read_bytes() == before
