import pytest

from autotune.results.model import Status
from autotune.results.store import Store
from autotune.runners.protocol import Setup

SPACE = """
axes.m = { kind = "int", values = [64, 128, 256, 512] }
axes.n = { kind = "int", values = [1, 2, 4, 8, 16] }
variants = [{ name = "a" }, { name = "b" }]
"""


def script(name, n, **_):
    return n if name == "a" else 5


def cells(runner):
    return {(problem, name) for problem, names in runner.visits for name in names}


def test_a_finished_sweep_times_nothing_again(run, runner):
    first = run(SPACE, script)
    runner.forget()
    assert run(SPACE, script).samples.equals(first.samples)
    assert not runner.visits


def test_an_interrupted_sweep_goes_on_from_its_last_problem(run, runner, medians):
    def interrupted(**values):
        if len(runner.visits) == 8:
            raise KeyboardInterrupt
        return script(**values)

    with pytest.raises(KeyboardInterrupt):
        run(SPACE, interrupted)
    runner.forget()
    assert medians(run(SPACE, script)).count().sum() == 40
    assert len(runner.visits) == 20 - 7


def test_a_share_counts_the_stored_cells(run, medians):
    for budget, count in (("25%", 10), ("25%", 10), ("50%", 20), ("10%", 20), ("100%", 40)):
        assert count - 1 <= medians(run(SPACE, script, budget=budget)).count().sum() <= count


def test_cells_of_another_workload_do_not_use_up_a_share(run, medians):
    run(SPACE, script)
    assert medians(run(SPACE, script, budget="60%", values={"m": [1024]})).loc[1024].count().sum() == 6


def test_only_a_changed_variant_is_timed_again(run, runner, medians):
    run(SPACE, script)
    runner.forget()
    runner.hashes["b"] = "edited"
    times = medians(run(SPACE, lambda **_: 7))
    assert {name for _, name in cells(runner)} == {"b"}
    assert set(times["b"]) == {7}
    assert set(times["a"]) == {1, 2, 4, 8, 16}


def test_another_driver_starts_a_run_and_keeps_the_old_one(run, runner, tmp_path, caplog):
    run(SPACE, script)
    runner.setup = Setup("sm_90", {"device": "scripted", "driver": "2"})
    run(SPACE, script)
    assert "Starting a new run" in caplog.text
    with Store(tmp_path / "r.sqlite") as store:
        assert [len(store.cells(each)) for each in store.runs()] == [40, 40]


def test_failures_are_tried_again_only_on_request(run, runner):
    run(SPACE, lambda name, n, **_: Status.WRONG if (name, n) == ("b", 4) else 1)
    runner.forget()
    assert "wrong" in set(run(SPACE, script).samples["status"])
    assert not runner.visits
    assert set(run(SPACE, script, retry_failed=True).samples["status"]) == {"ok"}
    assert cells(runner) == {((m, 4), "b") for m in (64, 128, 256, 512)}


@pytest.mark.parametrize("budget", [None, "1h"])
def test_a_variant_that_only_hangs_is_left_after_three_tries(run, budget, medians):
    results = run(SPACE, lambda name, **_: Status.TIMEOUT if name == "b" else 1, budget=budget)
    assert (results.samples["status"] == "timeout").sum() == 3
    assert medians(results)["a"].count() == 20
