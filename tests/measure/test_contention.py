"""Sweeps beside another process, which triples every time while it is at work. The clock is scripted."""

import math
import sys
from dataclasses import replace
from functools import partial

import pandas as pd
import pytest

from autotune.devices.cuda.sensors import Nvml
from autotune.devices.hip.sensors import AmdSmi
from autotune.learn.data.measurements import summarise
from autotune.learn.evaluation.scoring import report_dropped
from autotune.measure import monitor
from autotune.results.model import Results
from autotune.runners.protocol import UsageProbe
from tests.measure import shared_card
from tests.measure.shared_card import OURS, STRANGER, SharedCard

PROBLEMS = 60
SPACE = f"""
axes.n = {{ kind = "int", values = {list(range(1, PROBLEMS + 1))} }}
variants = [{{ name = "a" }}, {{ name = "b" }}]
"""
SAMPLE_S = 0.1
# A check and three samples of each variant.
ALONE_S = PROBLEMS * 7 * SAMPLE_S
MACHINES = {
    "nvidia": ("nvml", {}),
    "nvidia, short periods": ("nvml", {"period_s": 1 / 6}),
    "nvidia, desktop": ("nvml", {"display": True}),
    "nvidia, host's ids": ("nvml", {"ids": "host"}),
    "nvidia, no lists": ("nvml", {"ids": "none"}),
    "nvidia, ids of two kinds": ("nvml", {"ids": "mixed"}),
    "nvidia, a command": ("nvml", {"we_stay": False}),
    "nvidia, utilisation alone": ("bare nvml", {}),
    "cdna": ("cdna", {"period_s": 0.2}),
    "cdna, host's ids": ("cdna", {"period_s": 0.2, "ids": "host"}),
    "cdna, a command": ("cdna", {"period_s": 0.2, "we_stay": False}),
    "rdna": ("rdna", {"period_s": 0.2}),
    "rdna, no lists": ("rdna", {"period_s": 0.2, "ids": "none"}),
}


@pytest.fixture
def beside(run, runner, clock, monkeypatch):
    """Sweeps on one of `MACHINES`. A second call resumes."""
    monkeypatch.setattr(monitor, "time", clock)

    def sweep(machine, spans=(), *, lingers=False, read=None, **options):
        library, settings = MACHINES[machine]
        card = SharedCard(clock, spans=list(spans), lingers=lingers, sample_s=SAMPLE_S, **settings)
        if "nvml" in library:
            lacking = ("ComputeRunningProcesses", "ProcessUtilization") if "bare" in library else ()
            monkeypatch.setitem(sys.modules, "pynvml", shared_card.pynvml(card, lacking))
            usage = Nvml("0000:01:00.0").usage
        else:
            monkeypatch.setitem(sys.modules, "amdsmi", shared_card.amdsmi(card, library == "rdna"))
            usage = AmdSmi("0000:01:00.0", "gfx1100" if library == "rdna" else "gfx942").usage
        watch = UsageProbe(partial(read, usage) if read else usage, lambda: [OURS] * card.we_stay)
        runner.setup, runner.sample_s = replace(runner.setup, usage=watch), SAMPLE_S

        def script(**_):
            if not card.ours or card.ours[-1] < clock.now:
                card.ours.append(clock.now)
            return 30 if card.stranger_works else 10

        return run(SPACE, script, **options).samples

    return sweep


@pytest.mark.parametrize("lingers", [False, True])
@pytest.mark.parametrize("machine", MACHINES)
def test_our_own_work_and_idle_processes_flag_nothing_and_cost_little(
    beside, clock, caplog, machine, lingers
):
    assert set(beside(machine, lingers=lingers)["flags"]) == {""}
    # The first rest and the last, and a thirtieth between.
    assert clock.now < ALONE_S * (1 + 1 / 30) + 4
    assert "also being used" not in caplog.text


@pytest.mark.parametrize("machine", ["nvidia", "nvidia, host's ids", "cdna"])
def test_a_card_that_lists_us_alone_is_never_waited_for(beside, clock, machine):
    beside(machine)
    assert clock.now == pytest.approx(ALONE_S)


@pytest.mark.parametrize("machine", MACHINES)
def test_no_time_from_beside_a_busy_process_is_kept(beside, caplog, machine):
    samples = beside(machine, [(20.05, 65)], lingers=True)
    assert samples["time"].tolist() == [10] * 6 * PROBLEMS
    assert set(samples["flags"]) == {"", "retaken"}
    assert caplog.text.count("The card is also being used by") == 1


def test_a_burst_that_ends_before_it_is_reported_is_still_retaken_and_named(beside, caplog):
    caplog.set_level("INFO", "autotune")
    samples = beside("nvidia", [(20.05, 20.9)], lingers=True)
    assert set(samples["time"]) == {10}
    retaken = len(samples[samples["flags"] == "retaken"].groupby(["n", "variant"]))
    assert 0 < retaken <= 12 and f"{retaken} cells were taken again" in caplog.text
    assert f"used by process {STRANGER}" in caplog.text


@pytest.mark.parametrize("machine", ["nvidia", "rdna"])
def test_a_process_that_stays_delays_the_sweep_within_bounds_and_resuming_mends_it(
    beside, clock, caplog, machine
):
    samples = beside(machine, [(20, math.inf)])
    assert clock.now < 1.3 * ALONE_S + 35
    assert set(samples["flags"][samples["time"] == 30]) == {"disturbed"}
    count = len(samples[samples["flags"] == "disturbed"].groupby(["n", "variant"]))
    assert count < 2 * PROBLEMS and f"{count} cells were timed while another process" in caplog.text

    again = beside(machine)
    assert again["time"].tolist() == [10] * 6 * PROBLEMS
    assert len(again[again["flags"] == "retaken"].groupby(["n", "variant"])) == count


def test_a_process_that_keeps_coming_back_cannot_hold_the_sweep_for_ever(beside, runner, clock):
    samples = beside("nvidia", [(start, start + 1.5) for start in range(5, 400, 4)], lingers=True)
    assert len(samples.groupby(["n", "variant"])) == 2 * PROBLEMS
    assert len(runner.visits) <= 3 * PROBLEMS and clock.now < 400


def test_waiting_leaves_most_of_a_budget_for_measuring(beside, clock):
    samples = beside("nvidia", [(-5, math.inf)], budget="20s")
    assert clock.now <= 20 and samples["n"].nunique() > 0.4 * 20 / (7 * SAMPLE_S)
    assert set(samples["flags"]) == {"disturbed"}


@pytest.mark.usefixtures("scripted_monitor")
def test_disturbed_samples_never_join_a_cell_s_quiet_ones(run, runner, beside, clock):
    class Arriving:
        """It comes with the first visit that repeats a problem, and is noticed in the second."""

        sharing = None

        def look(self, deadline, force=False):
            repeats = [problem for problem, _ in runner.visits if problem in seen or seen.add(problem)]
            seen.clear()
            if not repeats:
                self.since = clock.now + 1e-6
            elif len(repeats) > 1:
                self.sharing = self.sharing or monitor.Contention("a neighbour", self.since)
            return self.sharing

    def script(name, n):
        problems = [problem for problem, _ in runner.visits]
        return (10 if (name == "a") == (n <= 30) else 14) * (3 if problems.count((n,)) > 1 else 1)

    seen = set()
    runner.setup = replace(runner.setup, usage=Arriving())
    samples = run(SPACE, script, budget="1h").samples
    assert len(runner.visits) > PROBLEMS + 1
    assert set(samples["time"]) == {10, 14} and set(samples["flags"]) == {""}


@pytest.mark.parametrize("works_until", [0, 25])
def test_sensors_that_fail_cost_one_warning(beside, clock, caplog, works_until):
    def read(usage):
        if clock.now >= works_until:
            raise OSError("the library crashed")
        return usage()

    assert beside("nvidia", [(20, math.inf)], read=read)["n"].nunique() == PROBLEMS
    assert caplog.text.count("its sensors fail (the library crashed)") == 1
    assert clock.now < ALONE_S + 15


def test_slow_sensors_are_read_less_often(beside, clock):
    beside("cdna", read=lambda usage: clock.sleep(0.05) or usage())
    assert clock.now < 1.02 * ALONE_S


def test_merged_results_are_fitted_to_their_quiet_samples_where_there_are_any(run, caplog):
    results = run(SPACE, lambda **_: 10)
    noisy = results.samples.assign(time=30.0, flags="disturbed retaken")
    merged = Results(
        results.run, pd.concat([results.samples.query("n > 1"), noisy, noisy], ignore_index=True)
    )
    report_dropped(measurements := summarise(merged))
    assert "using 12 samples flagged" in caplog.text
    times = math.e**measurements.log_time
    assert times[0] == pytest.approx(30) and times[1:] == pytest.approx(10)
