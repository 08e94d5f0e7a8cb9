"""One sweep in progress: it measures what a strategy asks for, records it and keeps to the budget."""

import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from autotune.errors import AutotuneError
from autotune.results.model import Cell, Row, Status
from autotune.results.store import Store
from autotune.runners.protocol import CellError, OutOfTimeError, Runner
from autotune.space.model import Space, VariantSpec
from autotune.space.workload import Workload
from autotune.sweep.definition import Definition
from autotune.sweep.progress import ProgressBar
from autotune.sweep.rounds import Rounds

_log = logging.getLogger(__name__)
# A variant that has only ever hung is left alone after this many tries, since each costs the time limit.
_MAX_HANGS = 3


@dataclass(frozen=True)
class Limits:
    # A `time.monotonic()` value.
    deadline: float = math.inf
    # Of the workload's cells.
    fraction: float = math.inf
    max_temp_c: float | None = None
    retry_failed: bool = False


class Campaign:
    def __init__(
        self, space: Space, runner: Runner, store: Store, workload: Workload, limits: Limits, bar: ProgressBar
    ) -> None:
        self.space, self.runner, self.store, self.workload = space, runner, store, workload
        self._limits, self._bar, self._rounds = limits, bar, Rounds(runner, limits.max_temp_c)
        self._definition = Definition(space, runner, list(workload))
        self.conditions = self._definition.conditions
        self.variants = [variant for variant in space.variants if self.conditions.suits_arch(variant)]
        self.total_cells = sum(len(self.admissible(problem)) for problem in workload)
        if not self.total_cells:
            raise AutotuneError(f"{space.path}: no variant's `requires` holds on {runner.setup.arch}.")
        self._hangs: Counter[str] = Counter()
        self._out_of_time = False
        self.new_cells = 0
        self._open_run()
        store.set_weights(self.run_id, workload)

    @property
    def spent(self) -> bool:
        """Whether the budget is used up. It never is before some cell has a time to fit a table to."""
        late = self._out_of_time or time.monotonic() >= self._limits.deadline
        return bool(self._timed) and (late or self.cell_count >= self._limits.fraction * self.total_cells)

    def admissible(self, problem: Row) -> list[VariantSpec]:
        return [variant for variant in self.variants if self.conditions.admits(variant, problem)]

    def missing(self, problem: Row) -> list[VariantSpec]:
        """The admissible variants that have no cell for the problem."""
        done = self.cells.get(problem, {})
        return [
            each
            for each in self.admissible(problem)
            if each.name not in done and not self._set_aside(each.name)
        ]

    def all_cells(self) -> list[Cell]:
        return [cell for cells in self.cells.values() for cell in cells.values()]

    def build(self, problems: Iterable[Row]) -> None:
        """Compile at once all that the problems lack, which is quicker than problem by problem."""
        cells = [(problem, variant) for problem in problems for variant in self.missing(problem)]
        try:
            self.runner.build(cells, self._deadline(), partial(self._bar.show, "compiling"))
        except OutOfTimeError:
            self._out_of_time = True

    def measure(self, problem: Row, variants: Sequence[VariantSpec] | None = None) -> None:
        """Check, time and record the variants; by default the missing ones. Measured ones gain samples."""
        variants = self.missing(problem) if variants is None else variants
        if not variants or self.spent:
            return
        self._show_progress()
        deadline = self._deadline()
        stored = {name: cell.times for name, cell in self.cells.get(problem, {}).items() if cell.times}

        def fail(name: str, error: CellError) -> None:
            stored.pop(name, None)
            self._hangs[name] += error.status == Status.TIMEOUT
            self._record([Cell(problem, name, status=error.status, detail=error.detail)])
            if self._set_aside(name):
                _log.warning("%s has hung %d times and never run. Leaving it out.", name, _MAX_HANGS)

        try:
            failures = self.runner.prepare(problem, variants, deadline)
            for name, error in failures.items():
                fail(name, error)
            passed = [variant for variant in variants if variant.name not in failures]
            samples = self._rounds.take(passed, stored, deadline, fail)
        except OutOfTimeError:
            self._out_of_time = True
            return
        self._record(
            [
                Cell(
                    problem, name, tuple(s.time for s in new), flags=tuple({f for s in new for f in s.flags})
                )
                for name, new in samples.items()
            ]
        )
        self._show_progress()

    def _open_run(self) -> None:
        self.run = self._definition.run(self.variants)
        self.run_id = self.store.open_run(self.run)
        self.cells: dict[Row, dict[str, Cell]] = defaultdict(dict)
        for cell in self.store.cells(self.run_id):
            if cell.status == Status.OK or not self._limits.retry_failed:
                self.cells[cell.problem][cell.variant] = cell
        self._timed = {cell.variant for cell in self.all_cells() if cell.times}
        self.cell_count = len(self.all_cells())
        self._outside_cells = sum(
            len(cells.keys() - {each.name for each in self.admissible(problem) if problem in self.workload})
            for problem, cells in self.cells.items()
        )

    def _record(self, cells: Sequence[Cell]) -> None:
        cells = [replace(cell, weight=self.workload.get(cell.problem, 1.0)) for cell in cells]
        self.store.add(self.run_id, cells)
        for cell in cells:
            earlier = self.cells[cell.problem].get(cell.variant)
            self.cell_count += earlier is None
            self.new_cells += earlier is None
            if cell.times:
                self._timed.add(cell.variant)
                cell = replace(cell, times=(*earlier.times, *cell.times)) if earlier else cell
            self.cells[cell.problem][cell.variant] = cell

    def _deadline(self) -> float:
        return self._limits.deadline if self._timed else math.inf

    def _set_aside(self, name: str) -> bool:
        return self._hangs[name] >= _MAX_HANGS and name not in self._timed

    def _show_progress(self) -> None:
        total = math.ceil(min(self._limits.fraction, 1) * self.total_cells)
        self._bar.show("measuring", min(self.cell_count - self._outside_cells, total), total)
