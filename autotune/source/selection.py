"""Choosing each row's values. A row changes only for a win that a second timing confirms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from autotune.results.ties import TIE
from autotune.source.rows import Candidate, SourceRow
from autotune.source.timings import Speedup, mean_speedup, standard_error

_STANDARD_ERRORS = 3
# One process can run a short kernel this much slower than another, so such a loss gets a second timing.
_PROCESS_NOISE = 0.15


@dataclass(frozen=True)
class RowChange:
    row: SourceRow
    values: Candidate
    # These are of the second timing, which played no part in making the shortlist.
    speedup: float
    worst: float
    problems: int


@dataclass(frozen=True)
class Criteria:
    min_gain: float
    guard: float | None
    # Whether a row's problems count by the time that they take.
    by_time: bool = False

    def promising(self, first: Sequence[Speedup]) -> bool:
        """Return whether a candidate's first timing in a row earns it a second."""
        return self._wins(first) and not any(self._loses(each.ratio * (1 + _PROCESS_NOISE)) for each in first)

    def confirmed(self, first: Sequence[Speedup], second: Sequence[Speedup]) -> bool:
        """Return whether it wins again, and no problem was beyond the guard both times."""
        lost = {each.problem for each in first if self._loses(each.ratio)}
        again = any(each.problem in lost and self._loses(each.ratio) for each in second)
        return len(second) == len(first) and self._wins(second) and not again

    def _wins(self, speedups: Sequence[Speedup]) -> bool:
        if not speedups:
            return False
        margin = max(math.log1p(max(TIE, self.min_gain)), _STANDARD_ERRORS * standard_error(speedups))
        return math.log(mean_speedup(speedups)) > margin

    def _loses(self, ratio: float) -> bool:
        return self.guard is not None and ratio * (1 + self.guard) < 1
