import json

import pytest

from autotune.expr import parse
from autotune.table import Axis, Leaf, Table, Variant, save_table

HEADER = "arch,n,variant,time_us\n"
ROWS = "sm_90,1,a,1\nsm_90,1,b,2\nsm_90,9,a,4\nsm_90,9,b,1\n"


@pytest.fixture
def run(cli, tmp_path):
    variants = (Variant("a"), Variant("b"))
    table = Table(
        "toy", "sm_90", (Axis("n", "int", 1, 4),), variants, Leaf(("a",)), ("a",), incumbent=parse("'b'")
    )
    save_table(table, tmp_path / "t.json")

    def evaluate(text, *flags):
        (tmp_path / "r.csv").write_text(text)
        return cli("eval", tmp_path / "t.json", tmp_path / "r.csv", *flags)

    return evaluate


def test_the_report_names_each_regression_and_what_lies_outside(run):
    lines = [" ".join(line.split()) for line in run(HEADER + ROWS).out.splitlines()]
    assert "regret 2.0000 mean, 4.000 p99, 4.000 worst" in lines
    assert "1 problem outside what the table was fitted on" in lines
    assert lines[-3:] == [
        "Slower than the incumbent on 1 problem:",
        "time n chosen incumbent",
        "4.000x 9 a b",
    ]


def test_each_arch_is_scored_apart(run):
    both = HEADER + ROWS + "gfx908,1,a,3\ngfx908,1,b,1\n"
    done = run(both, "--json")
    regrets = {each["arch"]: each["regret"]["geomean"] for each in json.loads(done.out)}
    assert regrets == pytest.approx({"gfx908": 3, "sm_90": 2})
    assert "is being scored on gfx908" in done.err
    assert json.loads(run(both, "--json", "--arch", "sm_90").out)["problems"] == 2


def test_results_of_other_axes_are_refused_with_both_files_named(run):
    done = run(HEADER.replace(",n,", ",size,") + ROWS)
    assert done.status == 2
    assert all(text in done.err for text in ("t.json", "r.csv", "'n'"))
