"""What a sweep knows of some configurations, as the arrays that the parameter model reads."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from autotune.learn.data.columns import Array, to_columns
from autotune.learn.surrogate.gaussian_process import Cells
from autotune.learn.surrogate.parameter_model import Coordinates, configuration_points, observed, sample_of
from autotune.results.model import Row
from autotune.search.initial_design import even_order
from autotune.search.state import SweepState
from autotune.space.model import VariantSpec, scalars

# Of earlier results, so many problems are used, with so many of their fastest cells and as many others.
_EARLIER_PROBLEMS, _EARLIER_CELLS = 80, 5
# At this many cells of the sweep's own, an earlier cell counts half.
_FADING = 50


class Evidence:
    """A configuration's slot is its index in `variants`. The first `points` are those of `problems`."""

    def __init__(
        self,
        sweep: SweepState,
        variants: Sequence[VariantSpec],
        problems: Sequence[Row],
        rng: np.random.Generator,
    ) -> None:
        self._sweep, self._variants, self._rng = sweep, variants, rng
        self.slots = {each.name: at for at, each in enumerate(variants)}
        self._masks: dict[int, Array] = {}
        self.configurations = configuration_points([scalars(each.params) for each in variants])
        self.earlier = self._earlier_cells()
        # Problems that a bisection or another workload added are evidence too.
        self._known = list(dict.fromkeys([*problems, *sweep.log_times]))
        columns = to_columns(sweep.run.axes, [*self._known, *self.earlier])
        self.points = Coordinates(columns)(columns)[: len(self._known) + len(self.earlier)]
        if not sweep.run.axes:
            self.points = np.empty((1 + len(self.earlier), 0))
        if self.earlier:
            # One more coordinate, whose length scale says how far the earlier results can be trusted.
            self.points = np.column_stack([self.points, np.arange(len(self.points)) >= len(self._known)])

    def untimed(self, problem: Row) -> Array:
        """Return the configurations that may run on the problem and have no cell there."""
        closed = [*self._sweep.cells.get(problem, ()), *self._sweep.retirement.retired_at(problem)]
        return self._allowed(problem) & ~self.mask(closed)

    def mask(self, names: Sequence[str]) -> Array:
        mask = np.zeros(len(self._variants), dtype=bool)
        mask[[self.slots[name] for name in names if name in self.slots]] = True
        return mask

    def tally(self) -> tuple[Array, Array]:
        """Return the number of each configuration's cells, and of its failures."""
        tries, failures = np.zeros((2, len(self._variants)), dtype=np.int64)
        for cell in self._sweep.all_cells():
            if (slot := self.slots.get(cell.variant)) is not None:
                tries[slot] += 1
                failures[slot] += not cell.times
        return tries, failures

    def timed_cells(self) -> int:
        return sum(name in self.slots for each in self._sweep.log_times.values() for name in each)

    def cells(self) -> Cells:
        known = [*(self._sweep.log_times.get(row, {}) for row in self._known), *self.earlier.values()]
        found = [
            (at, self.slots[name], log_time)
            for at, log_times in enumerate(known)
            for name, log_time in log_times.items()
            if name in self.slots
        ]
        cells = sample_of(observed(*map(np.array, zip(*found, strict=True))))
        # Earlier results count for less as this sweep's own grow.
        fading = np.where(cells.problem < len(self._known), 1, 1 + (self.timed_cells() / _FADING) ** 2)
        return replace(cells, noise=cells.noise * fading)

    def _allowed(self, problem: Row) -> Array:
        # Problems that admit the same variants share one list.
        if id(admissible := self._sweep.admissible(problem)) not in self._masks:
            mask = self._masks[id(admissible)] = np.zeros(len(self._variants), dtype=bool)
            mask[[self.slots[each.name] for each in admissible if each.name in self.slots]] = True
        return self._masks[id(admissible)]

    def _earlier_cells(self) -> dict[Row, dict[str, float]]:
        """Return a sample of the earlier results, which is small enough not to drown this sweep's cells."""
        earlier, found = self._sweep.earlier, {}
        rows = [row for row, times in earlier.items() if len(times.keys() & self.slots.keys()) > 1]
        spread = itertools.islice(even_order(dict.fromkeys(rows, 1.0), ()), _EARLIER_PROBLEMS) if rows else ()
        count = _EARLIER_CELLS * _EARLIER_PROBLEMS // max(min(len(rows), _EARLIER_PROBLEMS), 1)
        for row in spread:
            names = sorted(
                (name for name in earlier[row] if name in self.slots), key=earlier[row].__getitem__
            )
            others = self._rng.permutation(names[count:])[:count].tolist()
            found[row] = {name: earlier[row][name] for name in (*names[:count], *others)}
        return found
