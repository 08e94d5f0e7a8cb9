"""A scripted runner on a clock of its own, so that these tests time nothing and know every true time."""

import importlib
import math
import sqlite3
from dataclasses import dataclass, field

import pytest

from autotune.devices.protocol import Sensors
from autotune.errors import AutotuneError
from autotune.results.model import Status
from autotune.runners.protocol import CellError, OutOfTimeError, Runner, Sample, Setup
from autotune.space.loading import load_space
from autotune.sweep import sweeping


@dataclass
class Clock:
    now: float = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@dataclass
class Scripted(Runner):
    """`script` takes a problem's axes, a variant's parameters and `name`, and gives a time or a `Status`."""

    clock: Clock
    script: object = None
    axes: tuple = ()
    setup: Setup = field(default_factory=lambda: Setup("sm_90", {"device": "scripted"}))
    sample_s: float = 0.001
    compile_s: float = 0.0
    # What each compilation takes one compiler in the background, the key of a cell's, and when each ends.
    background_s: float = 0.0
    unit_of: object = lambda problem, variant: variant.name
    built_at: dict = field(default_factory=dict)
    hashes: dict = field(default_factory=dict)
    refuses: object = None
    # Each reading is given once, and the last for ever.
    readings: list = field(default_factory=lambda: [Sensors()])
    # The names in each `build`; the problem and names in each `prepare`; the problem and name of each sample.
    builds: list = field(default_factory=list)
    visits: list = field(default_factory=list)
    samples: list = field(default_factory=list)

    def validate(self, problems):
        if self.refuses and any(map(self.refuses, problems)):
            raise AutotuneError("The family has no such problem.")

    def source_hash(self, variant, problems):
        return self.hashes.get(variant.name, self.hashes.get("*", "original"))

    def start_build(self, cells):
        for unit in (self.unit_of(*cell) for cell in cells if self.background_s):
            self.built_at.setdefault(unit, max([self.clock.now, *self.built_at.values()]) + self.background_s)

    def is_built(self, cells):
        return [not self.background_s or self._wait_s([cell]) <= 1e-9 for cell in cells]

    def _wait_s(self, cells):
        return max([0, *(self.built_at.get(self.unit_of(*e), math.inf) - self.clock.now for e in cells)])

    def build(self, cells, deadline, on_progress):
        if self.background_s:
            self.start_build(cells)
            self._spend(self._wait_s(cells), deadline)
        if cells:
            self.builds.append({variant.name for _, variant in cells})
            self._spend(self.compile_s, deadline)

    def prepare(self, problem, variants, deadline):
        if self.background_s:
            self.build([(problem, each) for each in variants], deadline, None)
        self._spend(self.sample_s, deadline)
        self.visits.append((problem, [each.name for each in variants]))
        outcomes = {each.name: self._outcome(each) for each in variants}
        return {
            name: CellError(each, "scripted") for name, each in outcomes.items() if isinstance(each, Status)
        }

    def sample(self, variant, deadline):
        self._spend(self.sample_s, deadline)
        self.samples.append((self.visits[-1][0], variant.name))
        if isinstance(outcome := self._outcome(variant), Status):
            raise CellError(outcome, "scripted")
        return Sample(float(outcome))

    def sensors(self):
        return self.readings.pop(0) if len(self.readings) > 1 else self.readings[0]

    def forget(self):
        self.builds, self.visits, self.samples = [], [], []

    def _outcome(self, variant):
        problem = dict(zip(self.axes, self.visits[-1][0], strict=True))
        return self.script(name=variant.name, **problem, **variant.params)

    def _spend(self, seconds, deadline):
        if self.clock.now + seconds > deadline:
            self.clock.now = max(self.clock.now, deadline)
            raise OutOfTimeError
        self.clock.now += seconds


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """A scripted sweep commits thousands of problems, and would spend its time in fsync."""
    connect = sqlite3.connect

    def unsynchronised(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA synchronous = OFF")
        return connection

    monkeypatch.setattr(sqlite3, "connect", unsynchronised)


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for name in (
        *(
            "search.state",
            "sweep.campaign",
            "sweep.confirming",
            "sweep.reserve",
            "sweep.ragged",
            "sweep.sweeping",
        ),
        *("search.parameters.search", "search.parameters.trials"),
        *("measure.clock", "search.backlog", "search.strategies", "measure.contention", "measure.rounds"),
    ):
        monkeypatch.setattr(importlib.import_module(f"autotune.{name}"), "time", clock)
    for name in ("tuning", "cli.commands.tune"):
        monkeypatch.setattr(f"autotune.{name}.time", clock)
    return clock


@pytest.fixture
def scripted_monitor(monkeypatch):
    """Lets a test put a whole contention monitor where a runner's setup has its usage probe."""
    monkeypatch.setattr("autotune.measure.contention.ContentionMonitor", lambda probe: probe)


@pytest.fixture
def runner(clock, monkeypatch):
    scripted = Scripted(clock)
    monkeypatch.setattr(sweeping, "open_runner", lambda space, device: scripted)
    return scripted


@pytest.fixture
def run(runner, tmp_path):
    """Sweeps the text of a space on the scripted runner. Calls with one `out` resume."""

    def sweep(text, script, out="r.sqlite", **options):
        path = tmp_path / "space.toml"
        path.write_text(f'{text}\n[runner]\nfamily = "none"\n')
        runner.script, runner.axes = script, load_space(path).axis_names
        return sweeping.sweep(path, tmp_path / out, sweeping.SweepOptions(**options))

    return sweep


@pytest.fixture
def medians():
    """Gives results as a row a problem and a column a variant."""
    return lambda results: results.samples.pivot_table("time", list(results.run.axes), "variant", "median")
