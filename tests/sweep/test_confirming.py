"""A budgeted `tune` times both sides of the thresholds that it fitted."""

import json
import math
from dataclasses import replace

import pytest

import autotune
from autotune import AutotuneError, FitOptions, Lookup, SweepOptions
from autotune.measure.monitor import Contention
from autotune.results.model import Status
from autotune.runners.protocol import Setup
from autotune.sweep import confirming
from autotune.table import Split

SPACE = """
axes.n = { kind = "int", values = %s, between = %s }
variants = [{ name = "low" }, { name = "high" }, { name = "slow" }]
runner.family = "none"
"""


def stepping(last):
    return lambda name, n: {"low": 1 if n <= last else 2, "high": 1.5, "slow": 9}[name]


@pytest.fixture
def fits(runner, monkeypatch):
    """The tables so far. A fit takes `runner.fit_s`, and calls `runner.after_fit` with their number."""
    tables, runner.fit_s, runner.after_fit = [], 0, lambda count: None
    runner.quick_fit_s = 0

    def fit(results, options):
        tables.append((fitted := autotune.fit(results, options)).table)
        runner.clock.now += runner.fit_s
        runner.forget()
        runner.after_fit(len(tables))
        return fitted

    monkeypatch.setattr("autotune.sweep.ragged.fit", fit)
    monkeypatch.setattr("autotune.sweep.reserve.fit", lambda *_: runner.clock.sleep(runner.quick_fit_s))
    # These tests count visits. Those to ragged sizes have tests of their own.
    monkeypatch.setattr("autotune.sweep.ragged.RaggedCheck._check", lambda self, table: None)
    return tables


@pytest.fixture
def write(runner, tmp_path):
    def space(script, sizes=(1, 4, 16, 64, 256), between="true"):
        runner.script, runner.axes = script, ["n"]
        (tmp_path / "s.toml").write_text(SPACE % (list(sizes), between))
        return tmp_path / "s.toml"

    return space


@pytest.fixture
def tune(write, fits, tmp_path, monkeypatch):
    monkeypatch.setattr("autotune.tuning.write_report", lambda results, path, fit: None)
    return lambda script, budget="1h", **space: autotune.tune(
        write(script, **space), tmp_path / "out", SweepOptions(budget=budget), FitOptions(effort=0.1)
    )


def changing(runner, script):
    """The card behaves otherwise once the first table is fitted."""
    runner.after_fit = lambda count: setattr(runner, "script", script)


def test_both_sides_are_timed_after_the_fit_with_the_rivals_alone(tune, runner, fits):
    done = tune(stepping(37))
    assert len(fits) == 1 and done.fit.table.root.threshold == 37
    assert runner.visits == [((37,), ["low", "high"]), ((38,), ["low", "high"])]
    assert [(e.test, e.problem, e.choice, e.regret, e.holds) for e in done.fit.confirmation.sides] == [
        ("n <= 37", {"n": 37}, "low", 1, True),
        ("n > 37", {"n": 38}, "high", 1, True),
    ]


def test_a_threshold_that_was_rounded_into_a_gap_is_timed_where_it_lies(tune, runner):
    done = tune(lambda name, n: {"low": 1 + 0.001 * math.log2(n / 30), "high": 1, "slow": 9}[name] ** 4.5)
    threshold = done.fit.table.root.threshold
    assert [each.problem["n"] for each in done.fit.confirmation.sides] == [threshold, threshold + 1]
    assert threshold + 1 not in set(done.results.samples.n)


def test_without_a_budget_or_a_threshold_nothing_is_timed_again(tune, runner):
    assert tune(stepping(37), budget=None).fit.confirmation is None
    assert not runner.visits
    runner.hashes["*"] = "edited"
    assert str(tune(stepping(999)).fit.confirmation) == "The table has no threshold to confirm."
    assert not runner.visits


def test_a_contradicted_side_joins_the_results_and_moves_the_threshold(tune, runner, fits):
    # The sweep's times at n = 17 are wrong.
    def early(name, n):
        return 1.4 if (name, n) == ("low", 17) else stepping(16)(name, n)

    changing(runner, lambda name, n: (1.5 if name == "low" else 0.5) if n == 17 else stepping(16)(name, n))
    done = tune(early, sizes=range(10, 24), between="false")
    assert [each.root.threshold for each in (fits[0], fits[-1])] == [17, 16]
    assert [(each.problem["n"], each.holds) for each in done.fit.confirmation.sides] == [(16, 1), (17, 1)]


def test_the_table_is_always_the_fit_of_the_store(tune, runner, tmp_path):
    changing(runner, stepping(20))
    done = tune(stepping(37))
    [stored] = autotune.load_results(done.store_path)
    autotune.save_table(autotune.fit(stored, FitOptions(effort=0.1)).table, tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == done.table_path.read_bytes()


def test_one_bad_moment_contradicts_nothing(tune, runner, fits):
    changing(runner, lambda name, n: stepping(37 if len(runner.visits) > 1 else 0)(name, n))
    assert not tune(stepping(37)).fit.confirmation.contradicted
    assert len(fits) == 1 and [problem for problem, _ in runner.visits] == [(37,), (38,), (37,)]


def test_with_no_time_for_another_fit_a_contradiction_is_reported(tune, runner, fits, clock):
    runner.sample_s, runner.fit_s, runner.quick_fit_s = 0.3, 9, 4
    changing(runner, stepping(0))
    done = tune(stepping(500), budget="100s", sizes=range(1, 1000))
    [side] = done.fit.confirmation.contradicted
    assert (side.choice, side.fastest, side.regret, side.fitted_regret) == ("low", "high", 2 / 1.5, 1)
    assert len(fits) == 1 and 85 <= clock.now <= 100


def test_sides_that_the_budget_has_no_time_for_are_counted(tune, runner):
    runner.fit_s = 100
    assert str(tune(stepping(37), budget="60s").fit.confirmation).endswith("fit: 2 not timed.")
    assert not runner.visits


def test_a_threshold_that_no_problem_crosses_is_counted_apart(tune, monkeypatch):
    def fit(results, options):
        fitted = autotune.fit(results, options)
        root = fitted.table.root
        return replace(
            fitted, table=replace(fitted.table, root=replace(root, yes=Split("n", 0, root.no, root.yes)))
        )

    monkeypatch.setattr("autotune.sweep.ragged.fit", fit)
    # These tests count visits. Those to ragged sizes have tests of their own.
    monkeypatch.setattr("autotune.sweep.ragged.RaggedCheck._check", lambda self, table: None)
    assert str(tune(stepping(37)).fit.confirmation).endswith(
        "4 sides of the table's thresholds, after the fit: 2 confirmed, "
        "2 at thresholds that the workload does not cross."
    )


def test_a_share_of_the_cells_is_kept(tune, runner):
    changing(runner, stepping(0))
    done = tune(stepping(300), budget="4%", sizes=range(1, 1000, 4))
    assert done.fit.confirmation.contradicted
    assert len(done.results.samples.groupby(["n", "variant"])) <= 30


def test_a_choice_that_fails_beside_a_threshold_leaves_the_table_however_late(tune, runner, caplog):
    runner.fit_s = 50
    changing(runner, lambda name, n: Status.WRONG if (name, n) == ("high", 38) else stepping(37)(name, n))
    done = tune(stepping(37), budget="60s")
    assert Lookup(done.fit.table)(38) == "low" and "high: wrong at n=38" in caplog.text
    assert done.results.samples.query("status == 'wrong'").n.tolist() == [38]


def test_fits_end_although_each_table_meets_a_new_failure(tune, runner, fits, monkeypatch):
    monkeypatch.setattr(confirming, "_MOST_FITS", 1)
    runner.after_fit = lambda count: setattr(runner, "script", lambda name, n: Status.CRASHED)
    done = tune(stepping(20), sizes=range(1, 41), between="false")
    assert len(fits) == 2 and isinstance(done.fit.table.root, Split) and not done.fit.confirmation.sides


@pytest.mark.usefixtures("scripted_monitor")
def test_samples_beside_another_process_confirm_nothing(tune, runner, fits):
    class Late:
        def look(self, deadline, force=False):
            return Contention("a neighbour", 0) if fits and force else None

    runner.setup = Setup("sm_90", {"device": "scripted"}, usage=Late())
    assert tune(stepping(37)).fit.confirmation.sides == ()
    assert len(runner.visits) == 2


def test_a_card_that_is_lost_after_the_fit_costs_only_the_confirmation(tune, runner, caplog):
    def gone(name, n):
        raise AutotuneError("The card fell off the bus.")

    changing(runner, gone)
    done = tune(stepping(37))
    assert done.table_path.exists() and not done.fit.confirmation.sides and "off the bus" in caplog.text


def test_a_visit_under_way_at_the_end_of_the_sweep_is_not_cut_short(tune, runner, monkeypatch):
    spend, cut = runner._spend, []
    monkeypatch.setattr(
        runner, "_spend", lambda s, end: (cut.append(runner.clock.now + s > end), spend(s, end))
    )
    runner.sample_s = 0.13
    tune(stepping(500), budget="100s", sizes=range(1, 1000))
    assert cut and not any(cut)


def test_the_command_and_the_report_say_what_was_found(cli, write, runner, fits, tmp_path):
    runner.fit_s = 50
    changing(runner, stepping(0))
    arguments = ["tune", write(stepping(37)), "--budget", "60s", "--effort", "0.1"]
    done = cli(*arguments, "--out", tmp_path / "a")
    assert "Of the 2 sides of the table's thresholds, after the fit: 1 confirmed, 1 contradicted." in done.out
    assert "n <= 37, at n=37: low takes 1.33x the time of high (1.00x before)" in done.out
    page = (tmp_path / "a" / "s.html").read_text()
    assert "<code>n &lt;= 37</code>" in page and "<td>contradicted</td>" in page

    write(stepping(37))
    found = json.loads(cli(*arguments, "--out", tmp_path / "b", "--json").out)["confirmation"]
    assert (found["thresholds"], [each["holds"] for each in found["sides"]]) == (1, [False, True])
