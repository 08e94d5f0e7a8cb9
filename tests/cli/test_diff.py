import json

import pytest

from autotune import Table, save_table
from autotune.table import Axis, Leaf, Split, Variant


@pytest.fixture
def table(tmp_path):
    def write(threshold, axis="n"):
        root = Split(axis, threshold, Leaf(("small",)), Leaf(("large",)))
        variants = (Variant("small"), Variant("large"))
        path = tmp_path / f"{axis}{threshold}.json"
        save_table(Table("s", "sm_90", (Axis(axis, "int", 1, 10**6),), variants, root, ("large",)), path)
        return path

    return write


def test_a_threshold_that_moved_by_one_is_found_without_results(cli, table):
    done = cli("diff", table(77_777), table(77_778))
    assert done.status == 1
    assert "large -> small: 1 problem\n  within n=77778\n" in done.out
    assert cli("diff", table(8), table(8)).status == 0


def test_results_give_the_cost_and_an_untimed_choice_is_not_taken_for_free(cli, table, tmp_path):
    rows = [f"sm_90,{n},small,{n}" for n in (4, 16, 32)] + [f"sm_90,{n},large,8" for n in (4, 16, 32, 64)]
    timings = tmp_path / "t.csv"
    timings.write_text("\n".join(["arch,n,variant,time_us", *rows]))
    found = json.loads(cli("diff", table(8), table(64), timings, "--json").out)
    [moved] = found["disagreements"]
    assert (moved["old"], moved["new"], moved["problems"]) == ("large", "small", 3)
    assert (moved["extent"], moved["example"]) == ({"n": [16, 64]}, {"n": 32})
    assert [moved["time_ratio"], moved["worst_ratio"]] == pytest.approx([8**0.5, 4])
    assert (found["time_ratio"], found["untimed"]) == (pytest.approx(2), 1)
    assert "2.0000x the time of the old, without 1" in cli("diff", table(8), table(64), timings).out
    assert json.loads(cli("diff", table(32), table(64), timings, "--json").out)["time_ratio"] is None


def test_tables_with_other_axes_are_refused(cli, table):
    done = cli("diff", table(8), table(8, "m"))
    assert done.status == 2
    assert "n (int), and m (int)" in done.err
