from autotune.devices.protocol import Sensors
from autotune.results.model import Status
from autotune.results.store import Store

SPACE = """
axes.n = { kind = "int", values = [1, 2, 3, 4, 5, 6] }
variants = [{ name = "a" }, { name = "b" }]
"""


class IdlingCard:
    """Its clock climbs from 400 to 2,000 MHz over 100 samples, and drops back after a second without any."""

    def __init__(self, runner):
        self.runner, self.busy_since, self.last = runner, 0, 0
        runner.sensors = lambda: Sensors(clock_mhz=self.mhz())

    def mhz(self):
        if self.runner.clock.now - self.last > 1:
            self.busy_since = len(self.runner.samples)
        return min(400 + 16 * (len(self.runner.samples) - self.busy_since), 2000)

    def time(self, **_):
        time, self.last = 2e5 / self.mhz(), self.runner.clock.now
        return time


def test_an_idle_card_is_warmed_up_at_the_start_and_after_a_pause(run, runner, clock):
    card, prepare = IdlingCard(runner), runner.prepare

    def pausing(problem, *others):
        clock.sleep(5 * (problem == (4,)))
        return prepare(problem, *others)

    runner.prepare = pausing
    samples = run(SPACE, card.time).samples
    assert samples["time"].max() < 100 / 0.97
    assert set(samples["flags"]) == {""}
    assert sum(problem == (4,) for problem, _ in runner.samples) > 90


def test_a_busy_card_and_one_without_a_clock_are_not_warmed_up(run, runner):
    assert len(run(SPACE, lambda **_: 100).samples) == len(runner.samples)
    runner.forget()
    runner.readings = [Sensors(clock_mhz=1500)]
    run(SPACE, lambda **_: 100, out="other.sqlite")
    assert sum(problem != (1,) for problem, _ in runner.samples) == 5 * 2 * 3


def test_the_clock_is_stored_with_each_sample_and_a_fall_is_flagged(run, runner, tmp_path, caplog):
    clocks = {(4,): 1400, (5,): 1800}
    runner.sensors = lambda: Sensors(clock_mhz=clocks.get(runner.visits[-1][0], 1980))
    samples = run(SPACE, lambda **_: 100).samples
    assert set(samples.query("flags == 'clock_fell'")["n"]) == {4}
    assert "2 cells were timed at a clock over 15% below" in caplog.text
    with Store(tmp_path / "r.sqlite") as store:
        for cell in store.cells(*store.runs()):
            assert cell.clocks_mhz == (clocks.get(cell.problem, 1980),) * 3


def test_a_crash_during_the_warm_up_is_that_variants_failure(run, runner):
    runner.readings = [Sensors(clock_mhz=1500)]
    samples = run(SPACE, lambda **_: Status.CRASHED if len(runner.samples) == 5 else 100).samples
    assert samples.query("n == 1")["status"].tolist().count("crashed") == 1
    assert samples.query("n == 1")["time"].count() == 3
