"""The speed-up of one build over another on each problem, with the noise of its samples."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from autotune.results.frames import to_cells
from autotune.results.model import Cell, Results, Row, Status


@dataclass(frozen=True)
class Speedup:
    problem: Row
    # Medians of the samples.
    before: float
    after: float
    # The variance of the ratio's logarithm, from the samples' scatter.
    variance: float
    weight: float
    fewest_samples: int

    @property
    def ratio(self) -> float:
        return self.before / self.after


class Timings:
    """The cells of a sweep whose variants are builds. With `by_time`, a slow problem weighs more."""

    def __init__(self, results: Results, *, by_time: bool = False) -> None:
        self._by_time = by_time
        self._cells: dict[Row, dict[str, Cell]] = defaultdict(dict)
        for cell in to_cells(results):
            self._cells[cell.problem][cell.variant] = cell

    def has_time(self, problem: Row, variant: str) -> bool:
        cell = self._cells[problem].get(variant)
        return cell is not None and cell.status == Status.OK and bool(cell.times)

    def failure(self, problem: Row, variant: str) -> Cell | None:
        cell = self._cells[problem].get(variant)
        return cell if cell is not None and cell.status != Status.OK else None

    def speedups(self, problems: Sequence[Row], before: str, after: str) -> list[Speedup]:
        """Return a speed-up for each of the problems on which both builds have a time."""
        timed = (each for each in problems if self.has_time(each, before) and self.has_time(each, after))
        found = [_speedup(self._cells[problem], before, after) for problem in timed]
        return [replace(e, weight=e.weight * e.before) for e in found] if self._by_time else found


def mean_speedup(speedups: Sequence[Speedup]) -> float:
    """Return the geometric mean, in which each problem counts by its weight."""
    logs, weights = [math.log(each.ratio) for each in speedups], [each.weight for each in speedups]
    return math.exp(statistics.fmean(logs, weights))


def standard_error(speedups: Sequence[Speedup]) -> float:
    """Return the standard error of the logarithm of `mean_speedup`."""
    return math.sqrt(sum(e.weight**2 * e.variance for e in speedups)) / sum(e.weight for e in speedups)


def _speedup(cells: Mapping[str, Cell], before: str, after: str) -> Speedup:
    old, new = cells[before], cells[after]
    return Speedup(
        problem=old.problem,
        before=statistics.median(old.times),
        after=statistics.median(new.times),
        variance=sum(_median_variance(each.times) for each in (old, new)),
        weight=old.weight,
        fewest_samples=min(len(old.times), len(new.times)),
    )


def _median_variance(times: Sequence[float]) -> float:
    # A sweep stops at one sample only where the other build is far faster, which no noise explains.
    return math.pi / 2 * statistics.variance(map(math.log, times)) / len(times) if len(times) > 1 else 0.0
