"""Names from users' files stay text wherever they are printed or written."""

import ast
import base64
import csv
import io
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from autotune import load_table
from autotune.results.model import Cell
from autotune.table import Variant
from tests.expr.generation import needs_compilers, run_program
from tests.results.example import RUN, write_store

CLOSERS = "*/ \"\"\" ''' ``` </script><script>x</script> | [a](b) $\\frac$ ??/"
FORMULA = "=1+1"
CONTROLS = "two\nlines \x1bc \u202e [bold red]x[/y]\\"
NAMES = (CLOSERS, FORMULA, CONTROLS)
ARCH = FORMULA + CLOSERS + CONTROLS


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.names, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.names.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def fitted(cli, tmp_path):
    """Every variant and type has one of the names. Each variant wins on one type."""
    rows = [("arch", "type", "n", "variant", "time_us")]
    for type_ in NAMES:
        rows += [(ARCH, type_, n, v, n + (v != type_) * n) for n in (1, 2) for v in NAMES]
    with (tmp_path / "r.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    store, table = tmp_path / "r.sqlite", tmp_path / "t.json"
    printed = [cli("import", tmp_path / "r.csv", "--out", store), cli("fit", store, "--out", table)]
    assert [each.status for each in printed] == [0, 0]
    return store, table, printed


def test_on_the_terminal_and_in_csv(cli, fitted, tmp_path):
    store, table, printed = fitted
    single = tmp_path / "single.json"
    printed += [
        cli("fit", store, "--out", single, "--max-leaves", 1),
        cli("results", store),
        cli("eval", single, store),
        cli("diff", single, table, store),
        cli("select", table, f"type={CONTROLS}", "n=1"),
    ]
    for each in printed:
        assert (each.out + each.err).replace("\n", "").isprintable()
        assert r"two\nlines \x1bc \u202e [bold red]x[/y]" in each.out
    mistake = cli("fit", store, "--out", single, "--incumbent", "absent")
    assert (mistake.status, mistake.err.replace("\n", "").isprintable()) == (2, True)

    rows = list(csv.DictReader(io.StringIO(cli("results", store, "--csv").out)))
    assert {row["variant"] for row in rows} == {CLOSERS, f"'{FORMULA}", CONTROLS}
    assert {row["arch"] for row in rows} == {f"'{ARCH}"}
    assert not any(cell.startswith("=") for row in rows for cell in row.values())


@needs_compilers
def test_in_c_python_and_markdown(cli, fitted):
    store, table, _ = fitted

    def literal(text):
        return '"' + "".join(f"\\{byte:03o}" for byte in text.encode()) + '"'

    checks = "".join(
        f'printf("%d\\n", strcmp({literal(name)}, imported_variant_name(imported_select('
        f"imported_arch_from_name({literal(ARCH)}), imported_type_from_name({literal(name)}), 1, NULL))));"
        for name in NAMES
    )
    header = cli("export", table).out
    assert run_program(f"{header}#include <stdio.h>\nint main(void) {{ {checks} }}", "c") == ["0"] * 3

    module, source = {}, cli("export", table, "--format", "python").out
    assert not any(isinstance(each, ast.Expr) for each in ast.parse(source).body[1:])
    exec(source, module)
    assert [module["select"](ARCH, name, 1) for name in NAMES] == list(NAMES)

    markdown = cli("export", table, "--format", "markdown", "--results", store).out
    page = Tags(MarkdownIt().enable("table").render(markdown))
    assert page.names <= {
        "h3",
        "p",
        "strong",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "pre",
        "code",
        "ul",
        "li",
    }
    assert all(name in page.text for name in (CLOSERS, FORMULA, r"two\nlines"))


@pytest.mark.parametrize("name", ["a\r=1", "\t=1", " @a"])
def test_white_space_hides_no_formula_from_the_csv(cli, tmp_path, name):
    run = replace(RUN, variants=(Variant(name),))
    store = write_store(tmp_path / "r.sqlite", run, [Cell(("q4_0", 1, 0.5), name, (1.0,))])
    [row] = csv.DictReader(io.StringIO(cli("results", store, "--csv").out, newline=""))
    assert row["variant"] == ("" if name[0] == "a" else "'") + name


def test_in_the_report_its_plots_and_a_notebook(cli, fitted, tmp_path):
    store, table, _ = fitted
    assert cli("report", store, "--table", table, "--out", tmp_path / "r.html").status == 0
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    for each in (html, load_table(table)._repr_html_()):
        page = Tags(each)
        assert "script" not in page.names
        assert CLOSERS in page.text
    images = [ElementTree.fromstring(base64.b64decode(each)) for each in re.findall(r'base64,([^"]*)', html)]
    drawn = "".join(text for each in images for text in each.itertext())
    assert all(name in drawn for name in (FORMULA, r"$\frac$", r"two\nlines"))
