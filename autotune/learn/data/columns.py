"""Problems as NumPy columns, and expressions evaluated over them with the meaning of `autotune.expr`."""

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from autotune.expr import INT_MAX, INT_MIN, Expr
from autotune.expr.logarithm import STEPS, least_integer
from autotune.table import AxisKind, AxisValue

Array: TypeAlias = NDArray[Any]
# One array an axis, all of one length: int64, float64, or str for a category.
Columns: TypeAlias = Mapping[str, Array]

DTYPES: Mapping[AxisKind, type] = {"int": np.int64, "float": np.float64, "category": np.str_}
_TILES = (2, 4, 8, 16, 32, 64, 128, 256, 512)
# The integers at which `log2` rises by a step.
_LOG2_STEPS = np.array([least_integer(steps) for steps in range(1, 63 * STEPS)], dtype=np.int64)


def to_columns(axes: Mapping[str, AxisKind], rows: Iterable[Sequence[AxisValue]]) -> dict[str, Array]:
    """Convert rows, each with a value for every axis in order, to columns."""
    listed = list(rows)
    return {
        name: np.array([row[slot] for row in listed], dtype=DTYPES[kind])
        for slot, (name, kind) in enumerate(axes.items())
    }


def length(columns: Columns) -> int:
    """Return the number of problems. A space without axes has one."""
    return len(next(iter(columns.values()))) if columns else 1


def take(columns: Columns, rows: Array) -> dict[str, Array]:
    return {name: column[rows] for name, column in columns.items()}


def group_ids(columns: Iterable[Array], count: int) -> Array:
    """Number the distinct rows of the columns from 0, in sorted order."""
    ids, bound = np.zeros(count, dtype=np.int64), 1
    for column in columns:
        values, codes = np.unique(column, return_inverse=True)
        if bound * len(values) >= 2**62:
            ids, bound = np.unique(ids, return_inverse=True)[1], count
        ids, bound = ids * len(values) + codes, bound * len(values)
    return np.unique(ids, return_inverse=True)[1]


def lines_along(columns: Columns, axis: str) -> tuple[Array, Array]:
    """Sort the rows into lines on which only `axis` changes. Return that order, and the line of each."""
    line = group_ids((column for name, column in columns.items() if name != axis), length(columns))
    order = np.lexsort((columns[axis], line))
    return order, line[order]


def tiles_of(column: Array) -> list[int]:
    """Return the tile sizes whose effect these values can tell apart from the effect of size."""
    values = np.unique(column)
    tiles: dict[bytes, int] = {}
    for tile in _TILES if values.dtype.kind == "i" else ():
        aligned = values % tile == 0
        # If only small sizes are misaligned, nothing is known of a large misaligned one.
        if np.count_nonzero(np.diff(aligned)) >= 3 and 4 * values[~aligned].max() >= values[-1]:
            tiles[aligned.tobytes()] = tile
    return list(tiles.values())


def evaluate_columns(expr: Expr, columns: Columns) -> Array:
    """Evaluate a checked expression on every problem. Fold facts, features and versions in first."""
    with np.errstate(all="ignore"):
        return np.broadcast_to(_value(expr.tree, columns), length(columns))


def _saturating(operation: Callable[..., Array]) -> Callable[..., Array]:
    """Return the operation with integer results clamped to 64 bits, which NumPy would wrap."""

    def apply(*operands: Array) -> Array:
        result = operation(*operands)
        if result.dtype.kind != "i":
            return result
        rough = operation(*(each.astype(np.float64) for each in operands))
        if np.abs(rough).max(initial=0) < 9e18:
            return result
        # Just past the limit, a wrapped result has the wrong sign.
        fits = (np.abs(rough) < 9e18) | ((np.abs(rough) < 1e19) & ((result < 0) == (rough < 0)))
        return np.where(fits, result, np.where(rough > 0, INT_MAX, INT_MIN))

    return apply


def _unless_by_zero(divide: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    return lambda a, b: np.where(b == 0, 0, divide(a, np.where(b == 0, 1, b)))


_OPERATORS: dict[type, Callable[..., Array]] = {
    ast.Add: _saturating(np.add),
    ast.Sub: _saturating(np.subtract),
    ast.Mult: _saturating(np.multiply),
    ast.Div: _unless_by_zero(np.true_divide),
    ast.FloorDiv: _unless_by_zero(_saturating(np.floor_divide)),
    ast.Mod: _unless_by_zero(np.mod),
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.In: np.isin,
    ast.NotIn: lambda item, items: ~np.isin(item, items),
}
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "abs": _saturating(np.abs),
    "ceil_div": _unless_by_zero(lambda a, b: _saturating(np.floor_divide)(a, b) + (a % b != 0)),
    "log2": lambda a: np.asarray(np.searchsorted(_LOG2_STEPS, a, side="right") / STEPS),
    "max": lambda *values: reduce(np.maximum, values),
    "min": lambda *values: reduce(np.minimum, values),
}


def _value(node: ast.expr, columns: Columns) -> Array:
    def number(child: ast.expr) -> Array:
        value = _value(child, columns)
        return value.astype(np.int64) if value.dtype == bool else value

    match node:
        case ast.Constant():
            return np.asarray(node.value)
        case ast.Name(id=name):
            return columns[name]
        case ast.UnaryOp(op=ast.Not()):
            return np.logical_not(_value(node.operand, columns))
        case ast.UnaryOp():
            return _saturating(np.negative)(number(node.operand))
        case ast.BoolOp():
            return reduce(_OPERATORS[type(node.op)], (_value(each, columns) for each in node.values))
        case ast.BinOp():
            return _OPERATORS[type(node.op)](number(node.left), number(node.right))
        case ast.IfExp():
            return np.where(*(_value(each, columns) for each in (node.test, node.body, node.orelse)))
        case ast.Call(func=ast.Name(id=name)):
            return _FUNCTIONS[name](*map(number, node.args))
    assert isinstance(node, ast.Compare)
    return _OPERATORS[type(node.ops[0])](number(node.left), number(node.comparators[0]))
