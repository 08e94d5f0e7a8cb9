"""Parameter columns, and DataFrames in place of files. All figures are made up."""

import pandas as pd
import pytest

import autotune
from autotune import AutotuneError
from autotune.results.listing import tidy_csv

FRAME = pd.DataFrame(
    {"arch": "gfx908", "m": m, "tile": tile, "fused": fused, "time_us": 10 + abs(m - tile) + 20 * (not fused)}
    for m in (8, 16, 128, 256)
    for tile in (16, 128)
    for fused in (True, False)
)
SMALL, LARGE = {"tile": 16, "fused": True}, {"tile": 128, "fused": True}


def chosen(table, m):
    name = autotune.Lookup(table)(m=m)
    return next(each.params for each in table.variants if each.name == name)


def test_params_is_taken_by_import_fit_eval_and_replay(files, cli):
    files({"t.csv": FRAME.to_csv(index=False)})
    flag = ("--params", "tile,fused")
    assert "axes: m\n" in cli("import", "t.csv", *flag, "--out", "r.sqlite").out
    assert cli("sweep", "--replay", "t.csv", *flag, "--out", "replayed.sqlite").status == 0
    for results in (("t.csv", *flag), ("r.sqlite",), ("replayed.sqlite",)):
        assert cli("fit", *results, "--max-leaves", 2, "--out", "t.json").status == 0
        table = autotune.load_table("t.json")
        assert (chosen(table, 8), chosen(table, 256)) == (SMALL, LARGE)
    assert "1.0000 mean" in cli("eval", "t.json", "t.csv", *flag).out


def test_a_variant_column_names_the_variants_and_a_written_csv_keeps_their_parameters(files):
    named = FRAME[FRAME["fused"]].assign(variant=lambda rows: rows["tile"].map({16: "small", 128: "large"}))
    files({"t.csv": named.to_csv(index=False)})
    autotune.import_files("t.csv", "r.sqlite", params=["tile", "fused"])
    [results] = autotune.load_results(files({"again.csv": tidy_csv(["r.sqlite"])}))
    assert {each.name: each.params for each in results.run.variants} == {"small": SMALL, "large": LARGE}


def test_a_dataframe_gives_the_table_of_its_csv(files):
    frame = FRAME[FRAME["fused"]].assign(variant=lambda rows: "t" + rows.pop("tile").astype(str))
    [results] = autotune.load_results(files({"t.csv": frame.to_csv(index=False)}))
    table = autotune.fit(results).table
    assert autotune.fit(frame).table == autotune.fit(frame.set_index(["m", "variant"])).table == table
    assert (
        autotune.evaluate(table, frame.drop(columns="arch")).regret
        == autotune.evaluate(table, results).regret
    )


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: autotune.fit(FRAME), "--params"),
        (lambda: autotune.fit(pd.DataFrame()), "the DataFrame"),
        (lambda: autotune.load_results(FRAME, params=["tiles"]), "Did you mean 'tile'"),
        (lambda: autotune.load_results(FRAME, params=["tile"], ignore=["tile"]), "both name tile"),
        (lambda: autotune.load_results(FRAME, arch=908), "`arch` must be a string"),
        (lambda: autotune.load_results([3]), "`paths` must be"),
        (lambda: autotune.import_files(FRAME["m"], "r.sqlite"), "`files` must be"),
        (lambda: autotune.compare([None]), "the path of a file"),
    ],
)
def test_a_mistaken_call_names_the_mistake(call, complaint):
    with pytest.raises(AutotuneError, match=complaint):
        call()
