"""Problems on which to compare two tables when there are no results."""

import ast
import math
from collections.abc import Iterator, Sequence

import numpy as np

from autotune.expr import INT_MAX, INT_MIN
from autotune.learn.data.columns import DTYPES, Array, Columns, group_ids, take
from autotune.table import Axis, Split, SubsetSplit, Table
from autotune.table.model import expressions_besides_features

# A larger grid is sampled.
_MOST_PROBLEMS = 200_000
# Values spread over each size's range, for the thresholds on derived features.
_SPREAD = 24


def probes(tables: Sequence[Table]) -> Columns:
    """Return a grid over both tables' ranges, with a value on each side of every threshold on an axis."""
    levels = {axis.name: _levels(axis, tables) for axis in tables[0].axes}
    counts = [len(each) for each in levels.values()]
    if math.prod(counts) <= _MOST_PROBLEMS:
        places = np.indices(counts).reshape(len(counts), math.prod(counts))
    else:
        places = np.random.default_rng(0).integers(counts, size=(_MOST_PROBLEMS, len(counts))).T
    problems = {name: values[place] for (name, values), place in zip(levels.items(), places, strict=True)}
    return take(problems, np.unique(group_ids(places, places.shape[1]), return_index=True)[1])


def _levels(axis: Axis, tables: Sequence[Table]) -> Array:
    own = [each for table in tables for each in table.axes if each.name == axis.name]
    constants = [value for table in tables for value in _constants(table, axis.name)]
    if axis.kind == "category":
        listed = {value for each in own for value in each.values or ()}
        return np.array(sorted(listed or {each for each in constants if isinstance(each, str)} | {"other"}))
    marks = [each for each in constants if isinstance(each, int | float)]
    ends = [end for each in own for end in (each.low, each.high) if end is not None]
    low, high = min(ends, default=1), max(ends, default=max([4096, *(2 * each for each in marks)]))
    spread = (np.geomspace if low > 0 else np.linspace)(float(low), float(high), _SPREAD).tolist()
    values: list[int | float]
    if axis.kind == "int":
        values = [math.floor(each) + step for each in marks for step in (-1, 0, 1)]
        values += [*map(round, spread), *(2**power for power in range(63))]
    else:
        values = [
            *spread,
            *(math.nextafter(each, to) for each in marks for to in (-math.inf, each, math.inf)),
        ]
    inside = {each for each in (*values, *ends) if max(low, INT_MIN) <= each <= min(high, INT_MAX)}
    return np.array(sorted(inside or ends), dtype=DTYPES[axis.kind])


def _constants(table: Table, axis: str) -> Iterator[object]:
    """Yield the constants that the tree, or a condition that reads the axis, compares it with."""
    for node in table.nodes():
        if isinstance(node, Split) and node.feature == axis:
            yield node.threshold
        elif isinstance(node, SubsetSplit) and node.axis == axis:
            yield from node.values
    if isinstance(table.incumbent, Table):
        yield from _constants(table.incumbent, axis)
    for expr in (*table.features.values(), *expressions_besides_features(table)):
        if axis in expr.names:
            for part in ast.walk(expr.tree):
                if isinstance(part, ast.Constant):
                    value: object = part.value
                    yield from value if isinstance(value, tuple) else [value]
