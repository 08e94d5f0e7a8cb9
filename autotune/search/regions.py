"""Regions of a workload, each of which may want parameters of its own."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from autotune.results.model import Row

_MAX_REGIONS = 4
_PROBES = 3


@dataclass(frozen=True)
class Region:
    # Such as "n 24 to 96".
    label: str
    # The problems on which a trial is timed, smallest first.
    probes: tuple[Row, ...]


def regions_of(axes: Sequence[str], workload: Mapping[Row, float]) -> list[Region]:
    """Halve the workload by weight, again and again, on the axis whose logarithm varies most.

    Only the heaviest combination of categories is used, as each may need a compilation of its own.
    """
    mass: Counter[Row] = Counter()
    for row, weight in workload.items():
        mass[_categories(row)] += weight  # type: ignore[assignment]
    [(heaviest, _)] = mass.most_common(1)
    parts = [[row for row in workload if _categories(row) == heaviest]]
    slots = [slot for slot, value in enumerate(parts[0][0]) if not isinstance(value, str)]
    cut: set[int] = set()
    while slots and len(parts) < _MAX_REGIONS:
        spread, index, slot = max(
            (_spread(part, slot, workload), index, slot) for index, part in enumerate(parts) for slot in slots
        )
        if not spread:
            break
        parts[index : index + 1] = _halves(parts[index], slot, workload)
        cut.add(slot)
    return [Region(_label(axes, part, sorted(cut)), _probes(part, workload)) for part in parts]


def size_of(problem: Row) -> float:
    return math.prod(abs(value) or 1 for value in problem if not isinstance(value, str))


def _categories(row: Row) -> Row:
    return tuple(value for value in row if isinstance(value, str))


def _spread(rows: Sequence[Row], slot: int, weights: Mapping[Row, float]) -> float:
    if len({row[slot] for row in rows}) == 1:
        return 0
    logs = [(math.asinh(float(row[slot])), weights[row]) for row in rows]
    mean = sum(value * weight for value, weight in logs) / sum(weight for _, weight in logs)
    return sum(weight * (value - mean) ** 2 for value, weight in logs)


def _halves(rows: Sequence[Row], slot: int, weights: Mapping[Row, float]) -> list[list[Row]]:
    def imbalance(limit: float) -> float:
        return abs(sum(weights[row] if float(row[slot]) <= limit else -weights[row] for row in rows))

    values = sorted({float(row[slot]) for row in rows})[:-1]
    limit = min(values[:: len(values) // 64 + 1], key=imbalance)
    return [[row for row in rows if (float(row[slot]) <= limit) == low] for low in (True, False)]


def _probes(rows: Sequence[Row], weights: Mapping[Row, float]) -> tuple[Row, ...]:
    """Return the problems at evenly spaced quantiles of size, by weight."""
    ordered = sorted(rows, key=lambda row: (size_of(row), row))
    if len(ordered) <= _PROBES:
        return tuple(ordered)
    total, passed, probes = sum(weights[row] for row in rows), 0.0, []
    for row in ordered:
        before, passed = passed, passed + weights[row] / total * _PROBES
        if round(passed) > round(before):
            probes.append(row)
    return tuple(probes)


def _label(axes: Sequence[str], rows: Sequence[Row], slots: Sequence[int]) -> str:
    ranges = [(axes[slot], min(row[slot] for row in rows), max(row[slot] for row in rows)) for slot in slots]
    words = [f"{name} {low}" if low == high else f"{name} {low} to {high}" for name, low, high in ranges]
    return ", ".join(words) or "all problems"
