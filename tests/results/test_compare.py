"""The plain A/B table. All figures are made up."""

import io

import pandas as pd
import pytest

from autotune import AutotuneError, compare, import_files
from tests.results.example import write_store
from tests.results.reports import bench_table


def test_every_model_is_shown_with_its_own_rates_and_regressions_first(files, cli):
    old = (
        bench_table(100, "llama 70B Q4_0")
        + bench_table(1000, "llama 1B Q4_0")
        + bench_table(9, "phi 3B Q8_0")
    )
    files({"master.md": old, "pr.md": bench_table(120, "llama 70B Q4_0") + bench_table(800, "llama 1B Q4_0")})
    import_files(["pr.md", "master.md"], "r.sqlite", arch="gfx908")
    text = cli("compare", "r.sqlite").out
    assert "pr against master: 1 slower, 1 faster, 1 no pair" in text
    assert text.splitlines()[6:9] == [
        "| llama 1b Q4_0 | pp512 | q4_0 | 512 | 1000.00 ± 0.50 | 1 | 800.00 ± 0.50 | 1 | 0.800 | slower |",
        "| llama 70b Q4_0 | pp512 | q4_0 | 512 | 100.00 ± 0.50 | 1 | 120.00 ± 0.50 | 1 | 1.200 | faster |",
        "| phi 3b Q8_0 | pp512 | q8_0 | 512 | 9.00 ± 0.50 | 1 | not measured | 0 |  | no pair |",
    ]
    assert cli("compare", "pr.md", "master.md", "--arch", "gfx908").out == text


def test_the_csv_has_the_axes_the_variant_and_the_speedup_over_the_base(files, cli):
    files({"t.csv": "n,a_us,b_us,=c_us\n1,10,5,10.1\n2,10,20,inf\n"})
    rows = pd.read_csv(io.StringIO(cli("compare", "t.csv", "--base", "a", "--format", "csv").out))
    assert rows[["n", "variant", "verdict"]].to_numpy().tolist() == [
        [2, "'=c", "failed"],
        [2, "b", "slower"],
        [1, "'=c", "tied"],
        [1, "b", "faster"],
    ]
    assert rows["speedup"].tolist()[1:] == pytest.approx([0.5, 10 / 10.1, 2])


def test_a_difference_within_the_spread_is_not_called_a_gain():
    frame = pd.DataFrame({"n": 1, "variant": ["old"] * 3 + ["new"] * 3, "time_us": [8, 10, 12, 7, 9, 11]})
    [row] = compare(frame).rows.to_dict("records")
    assert (row["base"], row["base_spread"], row["base_count"], row["verdict"]) == (
        "old",
        2,
        3,
        "within noise",
    )


def test_the_base_of_a_sweep_is_its_incumbent(tmp_path):
    rows = compare(write_store(tmp_path / "r.sqlite")).rows
    assert rows[["base", "variant_status", "verdict"]].to_numpy().tolist() == [
        ["blas", "wrong", "failed"],
        ["blas", "ok", "faster"],
    ]
    assert rows["speedup"].iloc[1] == pytest.approx(30.25 / 10.25)


def test_an_unknown_base_and_a_lone_variant_are_refused(files):
    files({"master.md": bench_table(100), "pr.md": bench_table(120)})
    with pytest.raises(AutotuneError, match="Did you mean 'master'"):
        compare(["master.md", "pr.md"], "mastr")
    with pytest.raises(AutotuneError, match="only one variant"):
        compare("pr.md")
