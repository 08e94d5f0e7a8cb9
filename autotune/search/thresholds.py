"""A pair of problems that straddles each threshold of a table, as closely as the space allows."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autotune.expr import compile_expr, fold, parse
from autotune.learn.data.choices import descend
from autotune.learn.data.columns import Array, evaluate_columns, to_columns
from autotune.results.model import Row
from autotune.space.model import AxisSpec
from autotune.table import Lookup, Split, Table

_FLOAT_HALVINGS = 6


@dataclass(frozen=True)
class Straddle:
    split: Split
    # The problem for which the split's test holds, and the one for which it does not.
    pair: tuple[Row, Row]
    # The problems that the pair was narrowed from, which may have times.
    around: tuple[Row, Row]


def straddles(
    table: Table, axes: Sequence[AxisSpec], weights: Mapping[Row, float], can_run: Callable[[Row], bool]
) -> Iterator[Straddle]:
    """Yield pairs, the root's first, from the problems in `weights` and those between that `can_run`."""
    problems, lookup = sorted(weights), Lookup(table)
    columns = to_columns({axis.name: axis.kind for axis in axes}, problems)
    weight = np.array([weights[each] for each in problems])
    choice = np.array([lookup(*each) or "" for each in problems])
    low, high, slots = _adjacent(problems, axes)
    changes = choice[low] != choice[high]

    for node, rows, _ in descend(table, columns):
        if not isinstance(node, Split):
            continue
        feature = fold(parse(node.feature), {**table.facts, **table.features})
        values = evaluate_columns(feature, columns)
        yes, here = values <= node.threshold, np.isin(np.arange(len(problems)), rows)
        crossing = np.flatnonzero(here[low] & here[high] & (yes[low] != yes[high]) & changes)
        if len(crossing):
            at = _heaviest(crossing, np.maximum(weight[low], weight[high]))
            around = pair = problems[low[at]], problems[high[at]]
            if (axis := axes[slots[at]]).between:
                value = compile_expr(feature, [each.name for each in axes])
                near = _narrowed(around, slots[at], axis, value, node.threshold)
                if all(map(can_run, near)) and lookup(*near[0]) != lookup(*near[1]):
                    pair = near
            yield Straddle(node, pair if yes[low[at]] else pair[::-1], around)
        elif 0 < yes[rows].sum() < len(rows):
            # No line crosses it, as where the workload is a list of shapes or of operators.
            below, above = rows[yes[rows]], rows[~yes[rows]]
            below = below[values[below] == values[below].max()]
            above = above[values[above] == values[above].min()]
            pair = problems[_heaviest(below, weight)], problems[_heaviest(above, weight)]
            yield Straddle(node, pair, pair)


def _adjacent(problems: Sequence[Row], axes: Sequence[AxisSpec]) -> Array:
    """Return the pairs of problems that are adjacent along an axis, as rows: low, high, the axis's slot."""
    lines = defaultdict(list)
    for slot in (slot for slot, axis in enumerate(axes) if axis.kind != "category"):
        for at, row in enumerate(problems):
            lines[slot, row[:slot], row[slot + 1 :]].append(at)
    found = [(*pair, key[0]) for key, line in lines.items() for pair in itertools.pairwise(line)]
    return np.array(found, dtype=np.int64).reshape(-1, 3).T


def _heaviest(candidates: Array, weight: Array) -> int:
    """Return the candidate of largest weight. Break a tie with the median size."""
    best = candidates[weight[candidates] == weight[candidates].max()]
    return int(best[len(best) // 2])


def _narrowed(
    pair: tuple[Row, Row], slot: int, axis: AxisSpec, feature: Callable[[Row], Any], threshold: float
) -> tuple[Row, Row]:
    def at(value: Any) -> Row:
        return (*pair[0][:slot], value, *pair[0][slot + 1 :])

    low: Any = pair[0][slot]
    high: Any = pair[1][slot]
    first = feature(pair[0]) <= threshold
    for _ in range(64 if axis.kind == "int" else _FLOAT_HALVINGS):
        middle = (low + high) / 2
        if axis.kind == "int":
            middle = max((low + high) // 2 // axis.step, low // axis.step + 1) * axis.step
        if middle >= high:
            break
        low, high = (middle, high) if (feature(at(middle)) <= threshold) == first else (low, middle)
    return at(low), at(high)
