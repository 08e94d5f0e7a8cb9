"""Finding where the winner changes along an axis, by bisection, and confirming both sides."""

import bisect
import itertools
import json
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from autotune.results.model import Row
from autotune.search.state import SweepState, Visit
from autotune.space.model import VariantSpec

# The slot of an axis, and a problem's values on the others.
_Line: TypeAlias = tuple[int, Row]

# Where neither side loses this log time to the other's winner, any threshold between them will do.
_TIE = 0.01
# What a variant is taken to lose where it was left out as hopeless, or failed.
_UNTIMED_LOSS = 0.3
# A variant this close to the winner on either side may win in between.
_CLOSE = 0.1
# On an axis of floats, bisection stops at this share of the grid's spacing.
_FLOAT_RESOLUTION = 1 / 64
_FEWEST_ON_A_LINE = 4
_CONFIRMED = "confirmed "


@dataclass(frozen=True)
class _Bracket:
    """Two neighbouring measured problems on a line that have different winners."""

    line: _Line
    low: Any
    high: Any
    rivals: frozenset[str]
    # The weighted log time that a threshold on the wrong side would lose.
    stake: float

    def at(self, value: Any) -> Row:
        slot, others = self.line
        return (*others[:slot], value, *others[slot:])


class Crossovers:
    """Bisects along each `between` axis, or else along the densest axis and only through grid points."""

    def __init__(self, sweep: SweepState) -> None:
        self._sweep, axes = sweep, sweep.space.axes
        self._slots = [slot for slot, axis in enumerate(axes) if axis.between] or self._densest()
        self._grids = self._lines(sweep.workload)
        self._refused: set[Row] = set()
        memos = sweep.store.memos(sweep.run_id)
        self._confirmed = {key: set(each) for key, each in memos.items() if key.startswith(_CONFIRMED)}

    def probes(self) -> Iterator[Visit]:
        """Yield a problem inside each bracket that is still open, the most valuable first."""
        sweep = self._sweep
        for bracket in sorted(self._brackets(), key=lambda each: -each.stake * self._width(each)):
            if (problem := self._inside(bracket)) is None:
                continue
            sweep.weights.setdefault(problem, self._weight(bracket) * self._width(bracket) / 2)
            sides = [bracket.at(bracket.low), bracket.at(bracket.high)]
            wanted = {sweep.definition.incumbent(problem)}
            for log_times in (sweep.log_times[side] for side in sides):
                least = min(log_times.values())
                wanted |= {name for name, each in log_times.items() if each < least + _CLOSE}
            seen = {each.name for side in sides for each in sweep.admissible(side)}
            everything = sweep.definition.sparse
            missing = sweep.missing(problem)
            yield problem, [e for e in missing if everything or e.name in wanted or e.name not in seen]

    def confirm(self) -> bool:
        """Time the two rivals again on both sides of each threshold, once. Return whether any were due."""
        sweep, unconfirmed, due = self._sweep, self._unconfirmed(), False
        while batch := dict(itertools.islice(unconfirmed, sweep.executor.size)):
            for problem in self._time_again(batch):
                key = _CONFIRMED + json.dumps(problem)
                self._confirmed[key] = self._sources(batch[problem]) | self._confirmed.get(key, set())
                sweep.store.remember(sweep.run_id, key, sorted(self._confirmed[key]))
                due = True
        return due

    def _unconfirmed(self) -> Iterator[Visit]:
        sweep = self._sweep
        for bracket in sorted(self._brackets(), key=lambda each: -each.stake):
            for problem in (
                () if self._grid_between(bracket) else map(bracket.at, (bracket.low, bracket.high))
            ):
                cells = sweep.cells[problem]
                rivals = [
                    each
                    for each in sweep.admissible(problem)
                    if each.name in bracket.rivals
                    and (
                        each.name not in cells
                        or (not sweep.executor.setup.recorded and cells[each.name].times)
                    )
                ]
                if not self._sources(rivals) <= self._confirmed.get(_CONFIRMED + json.dumps(problem), set()):
                    yield problem, rivals

    def _sources(self, rivals: Sequence[VariantSpec]) -> set[str]:
        return {f"{each.name} {self._sweep.definition.source_hash(each)}" for each in rivals}

    def _time_again(self, batch: Mapping[Row, Sequence[VariantSpec]]) -> list[Row]:
        """Visit the problems again, a third time if the winner changes, and return the visited ones."""
        sweep, split = self._sweep, []
        before = {problem: dict(sweep.cells[problem]) for problem in batch}
        measured = sweep.measure(batch.items(), afresh=True)
        for problem, rivals in batch.items():
            old, new = before[problem], sweep.cells[problem]
            earlier = {each.name: old[each.name].times for each in rivals if each.name in old}
            later = {name: new[name].times[len(times) :] for name, times in earlier.items()}
            if len(later) > 1 and all(later.values()) and _fastest(earlier) != _fastest(later):
                split.append((problem, rivals))
        sweep.measure(split, afresh=True)
        return [problem for problem in batch if problem in measured]

    def _densest(self) -> list[int]:
        workload = self._sweep.workload
        lines = {
            slot: len({(*row[:slot], *row[slot + 1 :]) for row in workload})
            for slot, axis in enumerate(self._sweep.space.axes)
            if axis.kind != "category"
        }
        dense = [slot for slot, count in lines.items() if count * _FEWEST_ON_A_LINE <= len(workload)]
        return sorted(dense, key=lines.__getitem__)[:1]

    def _lines(self, problems: Iterable[Row]) -> dict[_Line, list[Any]]:
        lines = defaultdict(list)
        for slot, row in itertools.product(self._slots, problems):
            lines[slot, (*row[:slot], *row[slot + 1 :])].append(row[slot])
        return {line: sorted(values) for line, values in lines.items() if len(values) > 1}

    def _brackets(self) -> Iterator[_Bracket]:
        log_times = self._sweep.log_times
        for line, values in self._lines(row for row, each in log_times.items() if each).items():
            grid, (slot, others) = self._grids.get(line), line
            inside = [each for each in values if grid and grid[0] <= each <= grid[-1]]
            rows = [(*others[:slot], each, *others[slot:]) for each in inside]
            winners = [min(log_times[row], key=log_times[row].__getitem__) for row in rows]
            for (low, first), (high, second) in itertools.pairwise(zip(rows, winners, strict=True)):
                if first != second and (loss := max(self._loss(low, second), self._loss(high, first))) > _TIE:
                    weight = self._weight(_Bracket(line, low[slot], high[slot], frozenset(), 0))
                    stake = weight * min(loss, _UNTIMED_LOSS)
                    yield _Bracket(line, low[slot], high[slot], frozenset((first, second)), stake)

    def _loss(self, problem: Row, name: str) -> float:
        log_times = self._sweep.log_times[problem]
        if name in log_times:
            return log_times[name] - min(log_times.values())
        # Where it is not admissible, a ranking passes over it at no cost.
        return _UNTIMED_LOSS * any(each.name == name for each in self._sweep.admissible(problem))

    def _around(self, bracket: _Bracket) -> tuple[Sequence[Any], int, int]:
        """Return the line's grid, and the positions of the nearest grid points that enclose the bracket."""
        grid = self._grids[bracket.line]
        return grid, bisect.bisect_right(grid, bracket.low) - 1, bisect.bisect_left(grid, bracket.high)

    def _grid_between(self, bracket: _Bracket) -> list[Any]:
        grid, first, last = self._around(bracket)
        return [each for each in grid[first + 1 : last] if self._informative(bracket, each)]

    def _weight(self, bracket: _Bracket) -> float:
        grid, first, last = self._around(bracket)
        return math.sqrt(math.prod(self._sweep.workload[bracket.at(grid[at])] for at in (first, last)))

    def _width(self, bracket: _Bracket) -> float:
        """Return the bracket's width, in units of the grid's spacing."""
        grid, first, last = self._around(bracket)
        return (last - first) * (bracket.high - bracket.low) / (grid[last] - grid[first])

    def _informative(self, bracket: _Bracket, value: Any) -> bool:
        """Return whether both rivals can run at the value, and are not measured there yet."""
        problem = bracket.at(value)
        missing = {each.name for each in self._sweep.missing(problem)}
        return bracket.rivals <= missing and problem not in self._refused

    def _inside(self, bracket: _Bracket) -> Row | None:
        sweep, low, high = self._sweep, bracket.low, bracket.high
        if values := self._grid_between(bracket):
            return bracket.at(values[len(values) // 2])
        axis = sweep.space.axes[bracket.line[0]]
        if not axis.between or (axis.kind == "float" and self._width(bracket) <= _FLOAT_RESOLUTION):
            return None
        # Kernels step just past a multiple of their tile, and grids are made of such multiples.
        past_grid = axis.kind == "int" and [bracket.at(e) in sweep.workload for e in (low, high)] == [1, 0]
        value = low + axis.step if past_grid and low % (8 * axis.step) == 0 else None
        for _ in range(64):
            value = value or (_round_middle(low, high, axis.step) if axis.kind == "int" else (low + high) / 2)
            if not low < value < high:
                break
            problem = bracket.at(value)
            if self._informative(bracket, value) and self._accepted(problem):
                return problem
            # A rival's `requires` ends before here, so only the side on which both can run is of interest.
            open_low = bracket.rivals <= {each.name for each in sweep.admissible(bracket.at(low))}
            low, high, value = (low, value, None) if open_low else (value, high, None)
        return None

    def _accepted(self, problem: Row) -> bool:
        if not self._sweep.accepts(problem):
            self._refused.add(problem)
        return problem not in self._refused


def _fastest(times: Mapping[str, Sequence[float]]) -> str:
    return min(times, key=lambda name: statistics.median(times[name]))


def _round_middle(low: int, high: int, step: int) -> int:
    """Return the roundest multiple of `step` in the middle half of the interval, or else an end of it."""
    quarter, unit = (high - low) / 4, step << (abs(low) + abs(high)).bit_length()
    while unit >= step:
        if (value := math.ceil((low + quarter) / unit) * unit) <= high - quarter:
            return value
        unit //= 2
    return low
