import itertools
import math
import subprocess
import sys

import pytest

from autotune.errors import AutotuneError
from autotune.learn import fit
from autotune.results.loading import load_results
from autotune.results.model import Status

TILES, WAVES, UNROLLS = [8, 16, 32, 64, 128, 256], [1, 2, 4, 8], [1, 2, 3, 4, 5]
SPACE = f"""
axes.m = {{ kind = "int", values = [1000, 1100, 1200] }}
axes.n = {{ kind = "int", values = [8, 32, 128, 512] }}

[[variants]]
name = "tiled{{tile}}"
params = {{ tile = 32, waves = 1, unroll = 1, layout = "rows" }}
search = {{ tile = {TILES}, waves = {WAVES}, unroll = {UNROLLS}, layout = ["rows", "columns"] }}
requires = "tile >= 4 * waves and tile <= 4 * n"
"""
BEST_TILE = {8: 8, 32: 16, 128: 64, 512: 256}


def script(n, m, tile, waves, unroll, layout, **_):
    cost = 0.1 * math.log2(tile / BEST_TILE[n]) ** 2 + 0.05 * math.log2(waves / 2) ** 2
    return m * n * math.exp(cost + 0.03 * (unroll - 4) ** 2 + 0.1 * (layout == "rows"))


def tried(runner):
    return {name for _, names in runner.visits for name in names} - {"tiled32"}


def test_a_fifth_of_the_trials_comes_within_two_percent_of_brute_force(run, runner, medians):
    allowed = [
        each
        for each in itertools.product(TILES, WAVES, UNROLLS, ["rows", "columns"])
        if each[0] >= 4 * each[1]
    ]
    fastest = medians(run(SPACE, script, trials=len(allowed) // 5)).min(axis=1)
    assert len(tried(runner)) == len(allowed) // 5
    excess = [
        math.log(time / min(script(n, m, *each) for each in allowed if each[0] <= 4 * n))
        for (m, n), time in fastest.items()
    ]
    assert sum(excess) / len(excess) < 0.02


def test_winners_reach_the_table_with_their_parameters_and_losers_reach_nothing(run, runner, tmp_path):
    run(SPACE, script, trials=30)
    [stored] = load_results(tmp_path / "r.sqlite")
    names = {each.name for each in stored.run.variants}
    assert names == set(stored.samples["variant"])
    assert 2 <= len(names & tried(runner)) <= 8
    params = {each.name: each.params for each in fit(stored).table.variants}
    assert params.keys() == names
    for sample in stored.samples.itertuples():
        assert script(sample.n, sample.m, **params[sample.variant]) == sample.time


def test_requires_is_never_broken_and_trials_are_compiled_in_batches(run, runner):
    def checked(n, tile, waves, **others):
        assert 4 * waves <= tile <= 4 * n
        return script(n=n, tile=tile, waves=waves, **others)

    run(SPACE, checked, trials=32)
    assert set().union(*runner.builds) >= tried(runner)
    assert len(runner.builds) <= 32 // 4 + 1


def test_a_trial_is_timed_on_only_some_of_the_problems(run, runner):
    run(SPACE.replace(" and tile <= 4 * n", ""), script, trials=40)
    assert sum(len({row for row, each in runner.samples if each == name}) < 8 for name in tried(runner)) > 5


@pytest.mark.parametrize("status", [Status.COMPILE_ERROR, Status.WRONG])
def test_a_failing_configuration_never_wins_or_shows(run, status, caplog):
    caplog.set_level("INFO")
    results = run(SPACE, lambda **v: status if v["unroll"] >= 4 else script(**v), trials=30)
    assert set(results.samples["status"]) == {"ok"}
    assert len(results.run.variants) > 1
    assert all(each.params["unroll"] < 4 for each in results.run.variants)
    assert status.value in caplog.text


def test_a_gain_within_one_percent_adds_no_variant(run):
    results = run(SPACE, lambda unroll, **_: 100 - unroll / 10, trials=12)
    assert [each.name for each in results.run.variants] == ["tiled32"]


def test_a_template_that_is_hopeless_beside_another_adds_no_variant(run):
    results = run(
        SPACE + '[[variants]]\nname = "blas"',
        lambda **v: 1 if v["name"] == "blas" else script(**v),
        trials=12,
    )
    assert [each.name for each in results.run.variants] == ["tiled32", "blas"]


def test_the_search_resumes_from_the_store_alone(run, runner, tmp_path, medians):
    first = run(SPACE, script, trials=10)
    earlier = tried(runner)
    runner.forget()
    for trials in (10, 0):
        assert run(SPACE, script, trials=trials).run.variants == first.run.variants
    assert not runner.visits
    more = run(SPACE, script, trials=25)
    assert len(tried(runner) - earlier) == 15
    assert (medians(more).min(axis=1) <= medians(first).min(axis=1)).all()
    assert {each.name for each in tmp_path.iterdir()} == {"r.sqlite", "space.toml"}


def test_an_interrupted_search_keeps_its_finished_batches(run, runner):
    def interrupted(**values):
        if len(runner.builds) == 3:
            raise KeyboardInterrupt
        return script(**values)

    with pytest.raises(KeyboardInterrupt):
        run(SPACE, interrupted, trials=12)
    finished = set().union(*runner.builds[:2])
    runner.forget()
    run(SPACE, script, trials=12)
    assert len(tried(runner) - finished) == 4


def test_an_edited_kernel_is_searched_afresh(run, runner):
    run(SPACE, script, trials=16)
    runner.hashes["*"] = "edited"
    results = run(SPACE, lambda unroll, **_: 100 * unroll, trials=16)
    assert [each.name for each in results.run.variants] == ["tiled32"]


def test_a_winner_whose_value_is_no_longer_listed_leaves(run):
    assert any(each.params["unroll"] > 1 for each in run(SPACE, script, trials=20).run.variants)
    results = run(SPACE.replace(str(UNROLLS), "[1]"), script, trials=20)
    assert {each.params["unroll"] for each in results.run.variants} == {1}


def test_more_trials_than_configurations_tries_each_once(run, runner):
    small = """
    axes.n = { kind = "int", values = [1] }
    variants = [{ name = "k", params.u = 1, search.u = [2, 3, 4] }]"""
    results = run(small, lambda u, **_: 10 + abs(u - 3), trials=99)
    assert runner.builds[0] == {"k", "k_u2", "k_u3", "k_u4"}
    assert [each.name for each in results.run.variants] == ["k", "k_u3"]


def test_a_winner_never_takes_the_name_of_another_templates_variant(run):
    twins = """
    axes.n = { kind = "int", values = [1] }
    variants = [
        { name = "k{tile}", params = { tile = 1, depth = 1 }, search = { tile = [1, 2] } },
        { name = "k{tile}", params = { tile = 2, depth = 2 } },
    ]"""
    results = run(twins, lambda tile, depth, **_: 10 * depth / tile, trials=5)
    params = {each.name: dict(each.params) for each in results.run.variants}
    assert params.pop("k2") == {"tile": 2, "depth": 2}
    assert list(params.values()) == [{"tile": 1, "depth": 1}, {"tile": 2, "depth": 1}]


def test_under_a_time_budget_the_winners_are_still_swept(run, runner, clock, medians):
    runner.compile_s = 0.5
    times = medians(run(SPACE, script, trials=200, budget="10s"))
    assert clock.now <= 10
    assert len(times) == 12 and len(times.columns) > 1


def test_trials_without_anything_to_search_warn(run, caplog):
    run('axes.n = { kind = "int", values = [1] }\nvariants = [{ name = "a" }]', lambda **_: 1, trials=5)
    assert "--trials has no effect" in caplog.text


def test_negative_trials_are_refused(run):
    with pytest.raises(AutotuneError, match="--trials must be 0 or more"):
        run(SPACE, script, trials=-1)


@pytest.mark.parametrize(
    ("modules", "unneeded"),
    [
        ("autotune.sweep.sweeping", ("distributed", "sklearn")),
        ("autotune.measure.distributed.service, autotune.runners.command.runner", ("numpy",)),
    ],
)
def test_a_plain_sweep_does_not_import_what_it_does_not_need(modules, unneeded):
    code = f"import sys, {modules}; print([m for m in {unneeded} if m in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
