"""Timing a few of many configurations on each problem, in rounds, with the model refitted between them."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from autotune.learn.data.columns import Array
from autotune.learn.surrogate.gaussian_process import Kernel
from autotune.learn.surrogate.parameter_model import (
    fit_kernel,
)
from autotune.results.model import Row
from autotune.search.backlog import Backlog
from autotune.search.initial_design import even_order
from autotune.search.parameters.acquisition import Acquisition, CellStatus
from autotune.search.parameters.evidence import Evidence
from autotune.search.state import SweepState, Visit
from autotune.space.model import VariantSpec

# The initial design: so many problems, with so many of so many random configurations each.
_DESIGN_PROBLEMS, _DESIGN_VISIT, _DESIGN_CONFIGURATIONS = 8, 10, 20
# It takes at most this share of the cells, and the second of the trials.
_DESIGN_SHARE, _DESIGN_TRIAL_SHARE = 0.25, 0.12
# Each round grows the cells by this share, in visits of at least this many.
_GROWTH, _VISIT = 0.35, 6
# The configurations that are compiled number this many times the square root of the cells.
_CONFIGURATIONS_PER_ROOT_CELL = 3.0
# With few problems there are more, so that each is timed on about this share of the problems.
_DENSITY = 0.3
# Trials are made in about this many rounds, of at least and at most so many, with so many cells for each.
_TRIAL_ROUNDS, _FEWEST_TRIALS, _MOST_TRIALS, _CELLS_PER_TRIAL = 20, 4, 16, 8
# Under a time budget, a round takes at most this share of the time left, but this many times its planning.
_PACE, _WORK_PER_PLAN = 0.4, 5
# The kernel is learnt again whenever the cells have doubled, up to this many.
_KERNEL_SETTLES = 2_000
# The problems that one round chooses among, and the most cells that they may have.
_MOST_PROBLEMS, _MOST_CELLS = 300, 5_000_000
# A configuration that has failed this often and never run is not tried again.
_MOST_FAILURES = 3
# A trial is judged mostly by its first round, so it may have more cells there.
_FIRST_TRIAL_CELLS = 6


class ParameterSearch:
    """Searches `variants` on `problems`. With `trials`, it ends when that many more variants have been tried.

    Without a deadline no decision reads the clock, so that a replay can be repeated exactly.
    """

    def __init__(
        self,
        sweep: SweepState,
        variants: Sequence[VariantSpec],
        problems: Sequence[Row],
        *,
        trials: int | None = None,
        seed: int = 0,
    ) -> None:
        self._sweep, self._variants, self._problems = sweep, variants, list(problems)
        self._trials_left = math.inf if trials is None else trials
        self._trials_a_round = trials and min(max(trials // _TRIAL_ROUNDS, _FEWEST_TRIALS), _MOST_TRIALS)
        self._rng = np.random.default_rng([seed, sweep.cell_count])
        self._backlog, self._evidence = Backlog(sweep), Evidence(sweep, variants, problems, self._rng)
        self._kernel: Kernel | None = None
        self._kernel_cells = 0
        # The configurations that have been asked for.
        self.chosen = self._evidence.tally()[0] > 0
        self._plan_s = 0.0

    def run(self, first: Sequence[VariantSpec] = ()) -> None:
        """Search until the budget, the trials or the cells are used up. `first` are tried in any case."""
        sweep, backlog = self._sweep, self._backlog
        visits = self._design([self._evidence.slots[each.name] for each in first])
        while not sweep.late:
            backlog.add(visits)
            # Some may stay behind, so that the compiler has work while the next round is planned.
            backlog.measure(backlog.cell_count / 2 if sweep.limits.deadline < math.inf else 0)
            if sweep.late or not self._trials_left or sweep.room <= backlog.cell_count:
                break
            start = time.monotonic()
            with threadpool_limits(1):
                visits = self._round() if self._evidence.timed_cells() else self._design([])
            self._plan_s = time.monotonic() - start
            if not visits and not backlog.visits:
                break
        backlog.measure()

    def _design(self, first: list[int]) -> list[Visit]:
        """Return random configurations on problems that are far apart, unless there is a model already."""
        sweep, rng = self._sweep, self._rng
        first = [slot for slot in first if not self.chosen[slot]]
        modelled = self._evidence.timed_cells() >= _DESIGN_CONFIGURATIONS
        if modelled and not first:
            return []
        # Beside earlier results, the design has only to show how far they can be trusted.
        most = _DESIGN_PROBLEMS // (4 if self._evidence.earlier else 1)
        weights = {row: sweep.workload[row] for row in self._problems if self._evidence.untimed(row).any()}
        problems = list(itertools.islice(even_order(weights, ()), most)) if weights else []
        room = min(sweep.room, max(_DESIGN_SHARE * (sweep.cell_limit - sweep.cell_count), _DESIGN_VISIT))
        count = min(
            _DESIGN_CONFIGURATIONS, self._trials_left, max(_DESIGN_TRIAL_SHARE * self._trials_left, 4)
        )
        count = 0 if modelled else int(count)
        self.chosen[first] = True
        untried = rng.permutation(np.flatnonzero(~self.chosen))
        # A variant of a kind of its own, such as a library's, says nothing about the others. It comes first.
        kinds = np.unique([" ".join(sorted(each.params)) for each in self._variants], return_inverse=True)[1]
        untried = untried[np.argsort(np.bincount(kinds)[kinds[untried]] > _DESIGN_VISIT, kind="stable")]
        visits, uses = list[Visit](), np.zeros(len(self._variants))
        for number, problem in enumerate(problems, 1):
            usable = self._evidence.untimed(problem)
            share = max(math.ceil(count / (len(problems) - number + 1)), _DESIGN_VISIT // 2)
            new = untried[usable[untried] & ~self.chosen[untried]][: min(share, count, int(min(room, 99)))]
            self._choose(new)
            count -= len(new)
            ready = rng.permutation(np.flatnonzero(usable & self.chosen))
            size = max(_DESIGN_VISIT, len(new), int((usable & (uses == 0))[first].sum()))
            slots = [*self._incumbent(problem), *ready[np.argsort(uses[ready], kind="stable")][:size]]
            if slots := list(dict.fromkeys(slots))[: int(min(room, size + 1))]:
                uses[slots], room = uses[slots] + 1, room - len(slots)
                visits.append((problem, [self._variants[slot] for slot in slots]))
        return visits

    def _round(self) -> list[Visit]:
        sweep, (tries, failures) = self._sweep, self._evidence.tally()
        if not (problems := self._some_problems(hopeless := (failures == tries) & (tries >= _MOST_FAILURES))):
            return []
        size, cells = self._round_size(int(tries.sum())), self._evidence.cells()
        if 2 * self._kernel_cells <= tries.sum() and self._kernel_cells < _KERNEL_SETTLES:
            self._kernel = fit_kernel(
                self._evidence.points, self._evidence.configurations, cells, self._kernel
            )
            self._kernel_cells = max(int(tries.sum()), 1)
        assert self._kernel
        status = self._status(problems, hopeless)
        share = np.divide(failures, tries, out=np.full(len(tries), np.nan), where=tries > 0)
        acquisition = Acquisition(
            self._kernel,
            self._evidence.points,
            self._evidence.configurations,
            cells,
            status,
            self.chosen,
            share,
            self._rng,
        )
        # A configuration that waits for its first time may still be compiling, and would hold a visit up.
        eligible, given = tries > 0, dict[int, list[int]]()
        stuck = not (status.usable & ~status.taken & eligible).any()
        for slot, row in acquisition.new_configurations(self._new_count(int(tries.sum()), size, stuck)):
            given.setdefault(row, []).append(slot)
            self._choose([slot])
            eligible[slot] = True
        visits, room, first_cells = list[Visit](), sweep.room - self._backlog.cell_count, Counter[int]()
        for row in dict.fromkeys([*given, *acquisition.rows_by_expected_regret()]):
            if room <= 0 or (size <= 0 and row not in given):
                break
            problem, count = self._problems[problems[row]], max(_VISIT, math.ceil(size / len(problems)))
            wanted = dict.fromkeys([*self._incumbent(problem), *given.get(row, ())])
            count = count if size > 0 else 2
            slots = acquisition.visit(row, count, [*wanted], eligible, for_table=not self._trials_a_round)
            slots = slots[: int(min(room, len(slots)))]
            # A configuration may not compile, so it gets few cells until it has run.
            new = [slot for slot in slots if not tries[slot]]
            first_cells.update(new)
            most = _FIRST_TRIAL_CELLS if self._trials_a_round else _MOST_FAILURES
            eligible[[slot for slot in new if first_cells[slot] >= most]] = False
            if slots:
                size, room = size - len(slots), room - len(slots)
                visits.append((problem, [*(self._variants[slot] for slot in slots), *self._leader(problem)]))
        return visits

    def _round_size(self, cell_count: int) -> int:
        size = max(_GROWTH * cell_count, _DESIGN_PROBLEMS * _VISIT, self._sweep.executor.size * _VISIT)
        if self._trials_a_round:
            size = self._trials_a_round * _CELLS_PER_TRIAL
        elif self._sweep.limits.deadline < math.inf and 0 < (cell_s := self._backlog.cell_s) < math.inf:
            left_s, least_s = self._sweep.limits.deadline - time.monotonic(), _WORK_PER_PLAN * self._plan_s
            planned_s = max(min(size * cell_s, _PACE * left_s), least_s)
            # The last round takes all that is left, as another would not repay its planning.
            size = (left_s if left_s < planned_s + least_s else planned_s) / cell_s
        return math.ceil(min(max(size, _VISIT), self._sweep.room - self._backlog.cell_count))

    def _new_count(self, cell_count: int, size: int, stuck: bool) -> int:
        """Return how many configurations to compile in a round of `size` cells."""
        if self._trials_a_round:
            return int(min(self._trials_a_round, self._trials_left))
        cells = cell_count + self._backlog.cell_count + size
        wanted = max(
            _CONFIGURATIONS_PER_ROOT_CELL * math.sqrt(cells), cells / max(_DENSITY * len(self._problems), 1)
        )
        return int(np.clip(wanted - self.chosen.sum(), size * stuck, size))

    def _choose(self, slots: Sequence[int] | Array) -> None:
        self.chosen[slots] = True
        self._trials_left -= len(slots)

    def _incumbent(self, problem: Row) -> list[int]:
        """Return the incumbent's choice if it has yet to be timed. A trial is not compared with it."""
        slot = self._evidence.slots.get(self._sweep.definition.incumbent(problem) or "")
        waiting = any(row == problem for row, _ in self._backlog.visits)
        if slot is None or self._trials_a_round or waiting or not self._evidence.untimed(problem)[slot]:
            return []
        self.chosen[slot] = True
        return [slot]

    def _leader(self, problem: Row) -> list[VariantSpec]:
        """Return the problem's fastest variant so far, so that new ones are timed side by side with it."""
        times = {
            name: e
            for name, e in self._sweep.log_times.get(problem, {}).items()
            if name in self._evidence.slots
        }
        if self._sweep.executor.setup.recorded or not times:
            return []
        return [self._variants[self._evidence.slots[min(times, key=times.__getitem__)]]]

    def _some_problems(self, hopeless: Array) -> list[int]:
        """Return some problems that have cells left to time, the heavy ones more often."""
        weights = np.array([self._sweep.workload[row] for row in self._problems])
        order = np.argsort(self._rng.exponential(size=len(weights)) / weights).tolist()
        unfinished = (at for at in order if (self._evidence.untimed(self._problems[at]) & ~hopeless).any())
        return list(itertools.islice(unfinished, min(_MOST_PROBLEMS, _MOST_CELLS // len(hopeless))))

    def _status(self, problems: list[int], hopeless: Array) -> CellStatus:
        sweep, rows, waiting = self._sweep, [self._problems[at] for at in problems], dict[Row, list[str]]()
        for row, variants in self._backlog.visits:
            waiting.setdefault(row, []).extend(each.name for each in variants)
        taken = np.array(
            [self._evidence.mask([*sweep.log_times.get(row, ()), *waiting.get(row, ())]) for row in rows]
        )
        usable = taken | (np.array([self._evidence.untimed(row) for row in rows]) & ~hopeless)
        weight = np.array([sweep.workload[row] for row in rows])
        return CellStatus(np.array(problems), weight / weight.mean(), usable, taken)
