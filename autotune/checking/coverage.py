"""Saying which of a table's problems a check did not time."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from autotune.checking.drift import BoundaryProblem
from autotune.results.model import Row
from autotune.table import Table
from autotune.table.values import listed


def uncovered(
    table: Table,
    beside: Sequence[BoundaryProblem],
    ends: Sequence[BoundaryProblem],
    skipped: Mapping[Row, str],
) -> Iterator[str]:
    """Yield a sentence for each gap. `skipped` says why each recorded problem was not timed."""
    for recorded, where in ((beside, "beside thresholds"), (ends, "at and between the ends of the axes")):
        for why, count in Counter(skipped[e.problem] for e in recorded if e.problem in skipped).items():
            yield f"{count} of the {len(recorded)} problems {where}: {why}"
    timed = [each.problem for each in (*beside, *ends) if each.problem not in skipped]
    missed = [
        f"{axis.name}={value}"
        for slot, axis in enumerate(table.axes)
        for value in axis.values or dict.fromkeys((axis.low, axis.high))
        if value is not None and all(row[slot] != value for row in timed)
    ]
    if timed and missed:
        yield f"any problem with {listed(missed)}"
    measured = table.provenance.get("problems")
    if isinstance(measured, int) and (rest := measured - len(beside) - len(ends)) > 0:
        advice = "" if "axis_ends" in table.provenance else " (a new fit would record the ends of its axes)"
        others = f"the other {rest:,} of the {measured:,} measured problems"
        yield f"{others}: the table has no times for them{advice}"
