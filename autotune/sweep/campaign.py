"""One sweep in progress: it measures what a strategy asks for, records it and keeps to the budget."""

import logging
import math
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from autotune.errors import AutotuneError
from autotune.results.model import Cell, Row, Status
from autotune.results.store import Store
from autotune.runners.protocol import CellError, OutOfTimeError, Runner
from autotune.space.model import Space, VariantSpec
from autotune.space.workload import Workload
from autotune.sweep.budget import Budget
from autotune.sweep.definition import Definition, SpaceDefinition
from autotune.sweep.progress import ProgressBar
from autotune.sweep.rounds import Rounds
from autotune.sweep.winners import stored_winners

# A problem, and the variants to time on it.
Visit: TypeAlias = tuple[Row, Sequence[VariantSpec]]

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
        self,
        space: Space,
        runner: Runner,
        store: Store,
        workload: Workload,
        limits: Limits,
        bar: ProgressBar,
        definition: Definition | None = None,
    ) -> None:
        self.space, self.runner, self.store, self.workload = space, runner, store, workload
        self.limits, self.bar, self.rounds = limits, bar, Rounds(runner, limits.max_temp_c)
        self.definition = definition or SpaceDefinition(space, runner, list(workload))
        self.declared = [variant for variant in space.variants if self.definition.suits_arch(variant)]
        # The workload's weights, and those of the problems that a search adds or that the store has.
        self.weights = dict(workload)
        self._hangs: Counter[str] = Counter()
        self._set_aside: set[str] = set()
        self._out_of_time = False
        self.new_cells = 0
        self.open_run()
        store.set_weights(self.run_id, workload)

    def open_run(self) -> None:
        """Take up the declared variants and the winners of parameter searches, with their stored cells."""
        # One step, so that the store is never left without its winners.
        with self.store.transaction():
            self.run_id = self.store.open_run(self.definition.run(self.declared))
            winners = stored_winners(self.space, self.store.memos(self.run_id))
            self.variants = [*self.declared, *filter(self.definition.suits_arch, winners)]
            self._admissible: dict[Row, list[VariantSpec]] = {}
            self.total_cells = sum(len(self.admissible(problem)) for problem in self.workload)
            if not self.total_cells:
                raise AutotuneError(
                    f"{self.space.path}: no variant's `requires` holds on {self.runner.setup.arch}."
                )
            self.run = self.definition.run(self.variants)
            self.store.open_run(self.run)
        self.cell_limit = Budget(fraction=self.limits.fraction).cells(self.total_cells)
        self.cells: dict[Row, dict[str, Cell]] = defaultdict(dict)
        # The logarithm of the median, for each cell that has a valid time.
        self.log_times: dict[Row, dict[str, float]] = {}
        # Cells of the workload's problems, and the same with those of problems between them.
        self.grid_cells = self.cell_count = 0
        self._timed: set[str] = set()
        for cell in self.store.cells(self.run_id):
            if cell.status == Status.OK or not self.limits.retry_failed:
                self.weights.setdefault(cell.problem, cell.weight)
                self._note(cell)
        self.cell_count -= sum(len(self.cells[problem]) for problem in self._of_other_workloads())

    @property
    def late(self) -> bool:
        """Whether the time is up. It never is before some cell has a time to fit a table to."""
        return bool(self._timed) and (self._out_of_time or time.monotonic() >= self.limits.deadline)

    @property
    def room(self) -> float:
        """How many more cells the budget allows. Likewise no limit before some cell has a time."""
        return (
            max(self.cell_limit - self.cell_count, 0) if self._timed or not self.definition.live else math.inf
        )

    def admissible(self, problem: Row) -> list[VariantSpec]:
        if problem not in self._admissible:
            self._admissible[problem] = self.definition.admissible(self.variants, problem)
        return self._admissible[problem]

    def missing(self, problem: Row) -> list[VariantSpec]:
        """The admissible variants that have no cell for the problem."""
        done = self.cells.get(problem, {})
        return [e for e in self.admissible(problem) if e.name not in done and e.name not in self._set_aside]

    def all_cells(self) -> list[Cell]:
        return [cell for cells in self.cells.values() for cell in cells.values()]

    def build(self, visits: Iterable[Visit]) -> None:
        """Compile at once all that the visits need, which is quicker than problem by problem."""
        cells = [(problem, variant) for problem, variants in visits for variant in variants]
        try:
            self.runner.build(cells, self._deadline(), partial(self.bar.show, "compiling"))
        except OutOfTimeError:
            self._out_of_time = True

    def measure(
        self, problem: Row, variants: Sequence[VariantSpec] | None = None, *, afresh: bool = False
    ) -> bool:
        """Check, time and record the variants; by default the missing ones. Measured ones gain samples.

        With `afresh`, sampling goes on until the new samples show the winner by themselves.
        Nothing is measured unless the budget has room for them all. Gives whether they were.
        """
        variants = self.missing(problem) if variants is None else variants
        known = self.cells.get(problem, {})
        if not variants or self.late or sum(each.name not in known for each in variants) > self.room:
            return False
        self._show_progress()
        deadline = self._deadline()
        stored = {name: cell.times for name, cell in known.items() if cell.times and not afresh}

        def fail(name: str, error: CellError) -> None:
            stored.pop(name, None)
            self._hangs[name] += error.status == Status.TIMEOUT
            self._record([Cell(problem, name, status=error.status, detail=error.detail)])
            if self._hangs[name] >= _MAX_HANGS and name not in self._timed:
                self._set_aside.add(name)
                _log.warning("%s has hung %d times and never run. Leaving it out.", name, _MAX_HANGS)

        try:
            samples = self.rounds.visit(problem, variants, stored, deadline, fail)
        except OutOfTimeError:
            self._out_of_time = True
            return False
        self._record(
            [
                Cell(
                    problem, name, tuple(s.time for s in new), flags=tuple({f for s in new for f in s.flags})
                )
                for name, new in samples.items()
            ]
        )
        self._show_progress()
        return True

    def _of_other_workloads(self) -> set[Row]:
        """Stored problems that differ from all the workload's in more than a `between` axis."""
        outside = self.cells.keys() - self.workload.keys()
        for slot, axis in enumerate(self.space.axes):
            if outside and axis.between:
                lines = {(*row[:slot], *row[slot + 1 :]) for row in self.workload}
                outside = {row for row in outside if (*row[:slot], *row[slot + 1 :]) not in lines}
        return outside

    def _record(self, cells: Sequence[Cell]) -> None:
        cells = [replace(cell, weight=self.weights.get(cell.problem, 1.0)) for cell in cells]
        self.store.add(self.run_id, cells)
        for cell in cells:
            self.new_cells += cell.variant not in self.cells[cell.problem]
            self._note(cell)

    def _note(self, cell: Cell) -> None:
        problem, name = cell.problem, cell.variant
        earlier = self.cells[problem].get(name)
        if earlier is None:
            self.cell_count += 1
            self.grid_cells += problem in self.workload
        elif cell.times:
            cell = replace(cell, times=(*earlier.times, *cell.times))
        self.cells[problem][name] = cell
        if valid := [each for each in cell.times if 0 < each < math.inf]:
            self._timed.add(name)
            self.log_times.setdefault(problem, {})[name] = math.log(statistics.median(valid))
        elif name in self.log_times.get(problem, ()):
            del self.log_times[problem][name]

    def _deadline(self) -> float:
        return self.limits.deadline if self._timed else math.inf

    def _show_progress(self) -> None:
        limited = self.cell_limit < self.total_cells
        done, total = (
            (self.cell_count, int(self.cell_limit)) if limited else (self.grid_cells, self.total_cells)
        )
        self.bar.show("measuring", min(done, total), total)
