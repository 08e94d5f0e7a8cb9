"""One sweep in progress: it measures what a strategy asks for, records it and keeps to the budget."""

import logging
import math
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

from autotune.errors import AutotuneError
from autotune.measure.executor import Executor, Job, Outcome
from autotune.results.model import Cell, Results, Row, Status
from autotune.results.store import Store
from autotune.runners.protocol import CellError, OutOfTimeError
from autotune.search.parameters.winners import stored_winners
from autotune.space.model import Space, VariantSpec
from autotune.space.workload import Workload
from autotune.sweep.budget import Budget
from autotune.sweep.definition import Definition, SpaceDefinition
from autotune.sweep.ledger import Ledger, is_quiet
from autotune.sweep.progress import ProgressBar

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
    retry_failed: bool = False
    # How long past the deadline a visit that has begun may go on. Cutting it short costs its worker process.
    grace_s: float = 0.0


class Swept(NamedTuple):
    campaign: "Campaign"
    results: Results


class Campaign:
    def __init__(
        self,
        space: Space,
        executor: Executor,
        store: Store,
        workload: Workload,
        limits: Limits,
        bar: ProgressBar,
        definition: Definition | None = None,
    ) -> None:
        self.space, self.executor, self.store, self.workload = space, executor, store, workload
        self.limits, self.bar = limits, bar
        self.definition = definition or SpaceDefinition(space, executor, list(workload))
        self.declared = [variant for variant in space.variants if self.definition.suits_arch(variant)]
        # The workload's weights, and those of the problems that a search adds or that the store has.
        self.weights = dict(workload)
        self._hangs: Counter[str] = Counter()
        self._set_aside: set[str] = set()
        self._out_of_time = False
        # The problems that a card is timing, with the number of cells that each will add.
        self._under_way: dict[Row, int] = {}
        self._trial_card: str | None = None
        self.open_run()
        store.set_weights(self.run_id, workload)

    def open_run(self) -> None:
        """Take up the declared variants and the winners of parameter searches, with their stored cells."""
        # One step, so that the store is never left without its winners.
        with self.store.transaction():
            self.run_id = self.store.open_run(self.definition.run(self.declared))
            memos = self.store.memos(self.run_id)
            winners = stored_winners(self.space, memos)
            self.variants = [*self.declared, *filter(self.definition.suits_arch, winners)]
            self._admissible: dict[Row, list[VariantSpec]] = {}
            self.total_cells = sum(len(self.admissible(problem)) for problem in self.workload)
            if not self.total_cells:
                raise AutotuneError(
                    f"{self.space.path}: no variant's `requires` holds on {self.executor.setup.arch}."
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
        self._ledger = Ledger(self.cells, memos)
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
        if self.definition.live and not self._timed:
            return math.inf
        return max(self.cell_limit - self.cell_count - sum(self._under_way.values()), 0)

    def accepts(self, problem: Row) -> bool:
        """Whether the runner can time a problem that the workload does not have."""
        try:
            self.executor.validate([problem])
        except AutotuneError:
            return False
        return True

    def admissible(self, problem: Row) -> list[VariantSpec]:
        if problem not in self._admissible:
            self._admissible[problem] = self.definition.admissible(self.variants, problem)
        return self._admissible[problem]

    def missing(self, problem: Row) -> list[VariantSpec]:
        """The admissible variants that have no cell for the problem."""
        done = self.cells.get(problem, {})
        return [e for e in self.admissible(problem) if e.name not in done and e.name not in self._set_aside]

    def with_times(self, problem: Row) -> list[VariantSpec]:
        known = self.cells.get(problem, {})
        return [each for each in self.admissible(problem) if each.name in known and known[each.name].times]

    def all_cells(self) -> list[Cell]:
        return [cell for cells in self.cells.values() for cell in cells.values()]

    def build(self, visits: Iterable[Visit]) -> None:
        """Compile at once all that the visits need, which is quicker than problem by problem."""
        cells = [(problem, variant) for problem, variants in visits for variant in variants]
        try:
            self.executor.build(cells, self._deadline(), partial(self.bar.show, "compiling"))
        except OutOfTimeError:
            self._out_of_time = True

    def measure(self, problem: Row, variants: Sequence[VariantSpec] | None = None) -> None:
        """By default the missing variants."""
        self.measure_each([(problem, self.missing(problem) if variants is None else variants)])

    def measure_each(self, visits: Iterable[Visit], *, afresh: bool = False) -> set[Row]:
        """Check, time and record the variants of each visit, and give the problems that had their visit.

        Measured variants gain samples. With `afresh`, sampling goes on until the new samples show the winner
        by themselves. A visit is passed over unless the budget has room for all its variants. Problems with
        disturbed samples are taken again on the way.
        """
        measured: set[Row] = set()
        while True:
            put_off: list[Visit] = []
            busy = False
            for outcomes in self.executor.visit(self._jobs(visits, afresh, put_off)):
                with self.store.transaction():
                    for outcome in outcomes:
                        self._take_in(outcome)
                measured |= {each.problem for each in outcomes if not each.out_of_time}
                self._show_progress()
                busy = True
            if not busy:
                return measured
            visits = put_off

    def settle(self) -> None:
        """Take again what another process turns out to have disturbed since the last look."""
        if not self.late:
            for news in self.executor.settle(self._deadline()):
                self._record(self._ledger.hear(news))
            self.measure_each(())

    def extend(self, deadline: float) -> None:
        """Allow more work after the sweep, whose progress bar has ended."""
        self.limits, self._out_of_time = replace(self.limits, deadline=deadline, grace_s=0), False
        self.bar = ProgressBar(shown=False).labelled(self.bar.label)

    def try_out(self, problem: Row, variants: Sequence[VariantSpec], deadline: float) -> Outcome:
        """Time variants that get no cell. Trials are compared across visits, so they keep to one card."""
        [[outcome]] = self.executor.visit([Job(problem, variants, deadline, card=self._trial_card)])
        if outcome.out_of_time:
            raise OutOfTimeError
        self._trial_card = outcome.news.card if outcome.news else None
        return outcome

    def _jobs(self, visits: Iterable[Visit], afresh: bool, put_off: list[Visit]) -> Iterator[Job]:
        for problem, variants in visits:
            yield from self._retakes()
            if self.late:
                return
            new = sum(each.name not in self.cells.get(problem, ()) for each in variants)
            if problem in self._under_way:
                put_off.append((problem, variants))
            elif variants and new <= self.room:
                self._under_way[problem] = new
                yield self._job(problem, variants, afresh)
        yield from self._retakes()

    def _retakes(self) -> Iterator[Job]:
        while self.definition.live and not self.late:
            if (problem := self._ledger.next_retake(self._under_way)) is None:
                return
            self._under_way[problem] = 0
            yield replace(self._job(problem, self.with_times(problem), False), card=None, retake=True)

    def _job(self, problem: Row, variants: Sequence[VariantSpec], afresh: bool) -> Job:
        self._show_progress()
        known, names = self.cells.get(problem, {}), {each.name for each in variants}
        stored = {name: cell.times for name, cell in known.items() if is_quiet(cell) and not afresh}
        others = [each for each in self.with_times(problem) if each.name not in names]
        deadline = self._deadline() + self.limits.grace_s
        return Job(problem, variants, deadline, stored, self._ledger.card_of(problem), others)

    def _take_in(self, outcome: Outcome) -> None:
        problem, news = outcome.problem, outcome.news
        del self._under_way[problem]
        self._out_of_time |= outcome.out_of_time
        if news:
            self._record(self._ledger.hear(news))
        for name, error in outcome.failures.items():
            # The loss of a worker says nothing against times that are there already.
            if news or name not in self.cells.get(problem, ()):
                self.fail(problem, name, error)
        if news and not outcome.out_of_time:
            if cells := self._ledger.add(problem, news.card, outcome.samples):
                for key, card in self._ledger.move(problem, news.card).items():
                    self.store.remember(self.run_id, key, card)
            self._record(cells)
            self._ledger.note(self.cells[problem].values())

    def fail(self, problem: Row, name: str, error: CellError) -> None:
        self._hangs[name] += error.status == Status.TIMEOUT
        self._record([Cell(problem, name, status=error.status, detail=error.detail)])
        if self._hangs[name] >= _MAX_HANGS and name not in self._timed | self._set_aside:
            self._set_aside.add(name)
            _log.warning("%s has hung %d times and never run. Leaving it out.", name, _MAX_HANGS)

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
        if cells:
            self.store.add(self.run_id, cells, replace=True)
        for cell in cells:
            self._note(cell)

    def _note(self, cell: Cell) -> None:
        problem, name = cell.problem, cell.variant
        if name not in self.cells[problem]:
            self.cell_count += 1
            self.grid_cells += problem in self.workload
        self.cells[problem][name] = cell
        self._ledger.note([cell])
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
