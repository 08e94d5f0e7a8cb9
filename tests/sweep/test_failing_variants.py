"""Variants that keep crashing, that report no real time, or that fail on sizes that the workload lacks."""

import math

import pytest

import autotune
from autotune import FitOptions, Lookup, SweepOptions
from autotune.results.model import Status

SPACE = f"""
axes.type = {{ kind = "category", values = ["p", "q", "r", "s"] }}
axes.n = {{ kind = "int", values = {list(range(1, 41))} }}
variants = [{{ name = "good" }}, {{ name = "fragile" }}]
"""
ALIGNED = """
axes.m = { kind = "int", values = [256, 1024], between = true }
axes.n = { kind = "int", values = [1024, 4096, 65536], between = true }
variants = [{ name = "good" }, { name = "fast" }, { name = "faster" }]
runner.family = "none"
"""


@pytest.mark.parametrize(
    ("crashes", "crashed", "timed"),
    [
        (lambda type, n: True, 2 * 5, 0),
        (lambda type, n: type == "p", 5, 3 * 40),
        (lambda type, n: n > 2, 4 * 15, 4 * 2),
        (lambda type, n: n % 4, 4 * 30, 4 * 10),
    ],
    ids=["always", "one_type", "large_sizes", "now_and_then"],
)
def test_a_variant_is_retired_where_it_keeps_crashing(run, caplog, crashes, crashed, timed):
    samples = run(
        SPACE, lambda name, **at: Status.CRASHED if name == "fragile" and crashes(**at) else 1
    ).samples
    counts = samples.drop_duplicates(["type", "n", "variant"]).value_counts(["variant", "status"])
    assert (counts["fragile", "crashed"], counts.get(("fragile", "ok"), 0)) == (crashed, timed)
    assert counts["good", "ok"] == 160
    assert caplog.text.count("Leaving it out") == (crashed + timed < 160)


@pytest.mark.parametrize("time", [math.inf, math.nan, -1])
def test_a_time_that_is_no_time_is_a_failure(run, time):
    samples = run(SPACE, lambda name, **_: time if name == "fragile" else 1, values={"n": [1]}).samples
    assert set(samples.query("variant == 'fragile'").status) == {"failed"}


@pytest.fixture
def tune(runner, tmp_path, monkeypatch):
    monkeypatch.setattr("autotune.tuning.write_report", lambda results, path, fit: None)
    (tmp_path / "s.toml").write_text(ALIGNED)

    def run(is_wrong, budget):
        times = {"good": 9, "fast": 2, "faster": 1}
        runner.axes = ["m", "n"]
        runner.script = lambda name, m, n: Status.WRONG if is_wrong(name, m, n) else times[name]
        options = SweepOptions(budget=budget), FitOptions(effort=0.1)
        return autotune.tune(tmp_path / "s.toml", tmp_path / "out", *options)

    return run


@pytest.mark.parametrize("budget", [None, "1h"])
def test_each_choice_is_barred_from_the_ragged_sizes_that_it_fails_on(tune, budget):
    tuned = tune(lambda name, m, n: {"good": 0, "fast": m % 16, "faster": n % 64}[name], budget)
    choose = Lookup(tuned.fit.table)
    chosen = [choose(m, n) for m, n in [(256, 4096), (300, 4096), (256, 3000), (300, 3000), (1023, 65535)]]
    assert chosen == ["faster", "faster", "fast", "good", "good"]


def test_choices_that_pass_add_nothing_to_the_results(tune, runner):
    tuned = tune(lambda name, m, n: False, None)
    assert {257, 1023} <= {m for (m, _), _ in runner.visits}
    assert set(tuned.results.samples.m) == {256, 1024}
    assert Lookup(tuned.fit.table)(300, 3000) == "faster"
