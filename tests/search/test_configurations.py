"""Budgeted sweeps of grids with many configurations, against a time that is known for every cell."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

from autotune import AutotuneError, FitOptions, Lookup, fit, load_results, replay
from autotune.results.model import Status

GRID = {"tile": [8, 16, 32, 64, 128, 256], "waves": [1, 2, 4, 8], "unroll": [1, 2, 3, 4, 5]}
GRID["layout"] = ["rows", "columns"]
SIZES, BATCHES = [512, 1024, 2048, 4096], [8, 16, 32, 64, 128, 256, 512, 1024]
AXES = f'axes.m = {{ kind = "int", values = {SIZES} }}\naxes.n = {{ kind = "int", values = {BATCHES} }}\n'
POINTS = [dict(zip(GRID, each, strict=True)) for each in itertools.product(*GRID.values())]
PROBLEMS = list(itertools.product(SIZES, BATCHES))


def space(grid=GRID, more=""):
    values = ", ".join(f"{name} = {each}" for name, each in grid.items())
    return f'{AXES}[[variants]]\nname = "k"\ngrid = {{ {values} }}\n{more}\n'


def script(m, n, tile=8, waves=1, unroll=1, layout="rows", **_):
    cost = 0.1 * math.log2(tile / min(max(n / 2, 8), 256)) ** 2 + 0.05 * math.log2(waves / 2) ** 2
    return m * n * math.exp(cost + 0.03 * (unroll - 4) ** 2 + 0.1 * (layout == "rows"))


def regret(choose):
    """`choose` gives the time of a problem's choice."""
    ratios = [choose(m, n) / min(script(m, n, **each) for each in POINTS) for m, n in PROBLEMS]
    return math.exp(np.log(ratios).mean())


def table_regret(results, **options):
    table = fit(results, FitOptions(effort=0.1, **options)).table
    lookup, params = Lookup(table), {each.name: each.params for each in table.variants}
    return regret(lambda m, n: script(m, n, **params[lookup(m, n)]))


def cells_of(results):
    return results.samples.drop_duplicates(["m", "n", "variant"])


def excess(results):
    """How far the median timed cell is behind its problem's best configuration."""
    best = {(m, n): min(script(m, n, **each) for each in POINTS) for m, n in PROBLEMS}
    return np.median([each.time / best[each.m, each.n] for each in results.samples.itertuples()]) - 1


def recording(path, time=script, **columns):
    rows = [{"m": m, "n": n, **each, "time_us": time(m, n, **each)} for m, n in PROBLEMS for each in POINTS]
    pd.DataFrame(rows).assign(arch="sm_80", **columns).to_csv(path, index=False)
    return path


def test_a_few_percent_of_the_cells_give_a_table_near_brute_force(run, runner):
    results = run(space(), script, budget="4%")
    assert len(cells_of(results)) == len(POINTS) * len(PROBLEMS) * 4 // 100
    compiled = set().union(*runner.builds)
    assert compiled == set(results.samples["variant"]) and len(compiled) < len(POINTS) / 4
    fitted = fit(results, FitOptions(effort=0.1))
    assert fitted.searched and "an estimate" in str(fitted.headline)
    assert {name for leaf in fitted.table.leaves() for name in leaf.ranking} <= compiled
    assert table_regret(results) < 1.02
    assert table_regret(results, max_variants=3) < 1.08


def test_the_search_resumes_within_a_larger_share(run, runner):
    first = cells_of(run(space(), script, budget="1%"))
    runner.forget()
    run(space(), script, budget="1%")
    assert not runner.visits
    assert len(cells_of(run(space(), script, budget="2%"))) == 153 > len(first)


def test_conditions_hold_and_the_incumbent_and_a_library_are_timed(run, medians):
    def checked(name, n, tile=0, **others):
        assert tile <= 4 * n
        return script(n=n, tile=tile, **others) if tile else 1e9

    more = 'requires = "tile <= 4 * n"\n[[variants]]\nname = "old"\n[[variants]]\nname = "blas"'
    times = medians(run('incumbent = "old"\n' + space(more=more), checked, budget="3%"))
    assert times["old"].notna().all() and times["blas"].notna().any()


def test_few_cells_go_to_a_region_that_does_not_compile(run):
    def limited(tile, unroll, **others):
        return Status.COMPILE_ERROR if tile * unroll > 128 else script(tile=tile, unroll=unroll, **others)

    failing = np.mean([each["tile"] * each["unroll"] > 128 for each in POINTS])
    results = run(space(), limited, budget="4%")
    assert (cells_of(results)["status"] != "ok").mean() < failing * 0.9
    table = fit(results, FitOptions(effort=0.1)).table
    params = {each.name: each.params for each in table.variants}
    assert all(params[name]["tile"] * params[name]["unroll"] <= 128 for name in table.overall)


@pytest.mark.parametrize("budget", ["0s", "0%"])
def test_any_budget_leaves_a_table(run, budget):
    assert fit(run(space(), script, budget=budget)).table.overall


def test_a_search_in_which_everything_fails_ends(run):
    results = run(space({"tile": list(range(8, 48))}), lambda **_: Status.WRONG, budget="1%")
    assert set(results.samples["status"]) == {"wrong"}


def test_a_budget_beyond_the_work_finishes_the_grid_even_of_one_problem(run):
    results = run(space({"tile": list(range(8, 108))}), script, budget="1h", values={"m": [512], "n": [64]})
    assert len(cells_of(results)) == 100


def test_configurations_are_timed_while_others_compile(run, runner, clock):
    runner.background_s, runner.sample_s = 0.1, 0.005
    results = run(space(), script, budget="12s")
    # One after the other, the compiler and the device would have taken longer than the budget.
    assert 0.1 * len(runner.built_at) + 0.005 * len(runner.samples) > 1.1 * 12 >= 1.1 * clock.now
    assert table_regret(results) < 1.02


def test_a_large_grid_lists_only_what_was_tried_and_resumes(run, runner, monkeypatch):
    hashed = []
    monkeypatch.setattr(runner, "source_hash", lambda variant, problems: hashed.append(variant.name) or "")
    wide = space({**GRID, "tile": GRID["tile"][:5], "a": list(range(25))})
    results = run(wide, script, budget="0.1%")
    assert len(cells_of(results)) == 160
    assert len(hashed) == len(results.run.variants) < 100
    assert "5,000 variants" in results.run.notes[-1]
    runner.forget()
    assert len(cells_of(run(wide, script, budget="0.1%"))) == 160 and not runner.visits


def test_a_replay_is_repeatable(tmp_path):
    path = recording(tmp_path / "all.csv")
    first, second = (replay(path, tmp_path / name, budget="1%", params=list(GRID)) for name in "ab")
    assert first.samples.equals(second.samples) and len(first.samples) == 76


def test_earlier_results_guide_the_search_and_are_no_measurements(run, tmp_path):
    other_card = recording(tmp_path / "old.csv", lambda m, n, **each: 7 * script(m, 1.3 * n, **each))
    guided = run(space(), script, budget="2%", start_from=other_card)
    [stored] = load_results(tmp_path / "r.sqlite")
    params = {each.name: each.params for each in stored.run.variants}
    assert len(cells_of(stored)) == 153
    assert all(e.time == script(e.m, e.n, **params[e.variant]) for e in stored.samples.itertuples())
    unguided = run(space(), script, "other.sqlite", budget="2%")
    assert excess(guided) < excess(unguided)


def test_misleading_earlier_results_are_overruled(run, tmp_path):
    upside_down = recording(tmp_path / "old.csv", lambda m, n, **each: 1e9 / script(m, n, **each))
    assert table_regret(run(space(), script, budget="4%", start_from=upside_down)) < 1.03


def test_earlier_results_that_cannot_help_say_why(run, tmp_path, caplog):
    (path := tmp_path / "old.csv").write_text("arch,rows,variant,time_us\nsm_80,1,a,2\nsm_80,1,b,3\n")
    with pytest.raises(AutotuneError, match=r"--start-from .*old.csv: its axes are rows \(int\), and"):
        run(space(), script, budget="1%", start_from=path)
    path.write_text("arch,m,n,variant,time_us\nsm_80,1,1,a,2\nsm_80,1,1,b,3\n")
    run(space(), script, budget="0%", start_from=path)
    assert "--start-from has no effect: no problem there" in caplog.text
    run(space({"tile": [8, 16]}), script, "other.sqlite", start_from=path)
    assert "without --budget or --trials, every cell is measured" in caplog.text
