from dataclasses import asdict, replace

import pytest

from autotune.export import export, rule_text
from autotune.expr import parse
from autotune.learn import FitOptions, evaluate, fit
from autotune.results.comparison import IN_SAMPLE
from autotune.results.loading import load_results
from autotune.table import Axis, Leaf, Split, Table, Variant, load_table, save_table
from tests.table.example import EXAMPLE, OBLIQUE

NEW = "a|<b>\n```"
TABLE = Table(
    space="imported",
    arch="gfx908",
    axes=(Axis("n", "int", 1, 4),),
    variants=(Variant(NEW), Variant("old")),
    root=Split("n", 3, Leaf((NEW,)), Leaf(("old",))),
    overall=("old",),
    incumbent=parse('"old"'),
)


@pytest.fixture
def results(tmp_path):
    rows = [
        f'gfx908,{n},old,100\ngfx908,{n},"{NEW}",{rate}\n' for n, rate in enumerate([200, 102, 80, 50], 1)
    ]
    (tmp_path / "r.csv").write_text("arch,n,variant,throughput\n" + "".join(rows))
    return load_results(tmp_path / "r.csv")


def test_the_rule_reads_as_nested_conditions():
    assert rule_text(EXAMPLE).splitlines() == [
        "if type in (q4_0, q4_K):",
        "    if n <= 4: mmvq, else mmq",
        "    else: incumbent",
        "elif outputs <= 65536: mmq, else blas",
        "elif density <= 0.5: mmq",
        "else: blas",
        "where outputs = m * n",
        "incumbent: an earlier table of 1 leaf",
        "anything unmeasured: incumbent",
    ]


def test_markdown_puts_regressions_first_and_keeps_names_as_text(results):
    lines = export(TABLE, "markdown", results=results).splitlines()
    name = r"a\|&lt;b&gt;\\n\`\`\`"
    assert [line for line in lines if line.startswith("|")][2:5] == [
        f"| 3 | old | {name} | 100 | 80 | 0.80 (slower) |",
        f"| 2 | old | {name} | 100 | 102 | 1.02 (tie) |",
        f"| 1 | old | {name} | 100 | 200 | 2.00 |",
    ]
    assert f"**{(2 * 1.02 * 0.8) ** 0.25:.3f}x**" in lines[2]
    assert "1 slower, 1 faster, 1 tied and 1 unchanged" in lines[2]
    assert "````text" in lines


def test_markdown_needs_no_results_if_the_table_holds_its_comparison(results, caplog):
    table = replace(TABLE, provenance={"before_and_after": asdict(evaluate(TABLE, results[0]).comparison)})
    given = export(TABLE, "markdown", results=results).replace("on the results given", IN_SAMPLE)
    assert export(table, "markdown") == given
    assert "|" not in export(TABLE, "markdown").replace(NEW[:2], "")
    assert "--results" in caplog.text


@pytest.mark.parametrize("format", ["markdown", "c", "python"])
def test_an_edited_rule_loses_the_figures_of_its_fit(results, tmp_path, format):
    save_table(fit(results[0], FitOptions(incumbent='"old"')).table, path := tmp_path / "t.json")
    fitted = load_table(path)
    assert "over the incumbent" in export(fitted, format) and "edited" not in export(fitted, format)
    text = export(replace(fitted, root=Leaf((NEW,))), format)
    assert "edited after" in text and "geometric mean" not in text and "0 slower" not in text


def test_an_oblique_test_is_written_out_where_it_is_made():
    text = rule_text(OBLIQUE)
    assert text.startswith("if 3 * log2(m) + 4 * (type == 'q8_0') - 2 * log2(n) <= 20.5: mmq")
    assert "oblique_1" not in text + export(OBLIQUE, "python")
