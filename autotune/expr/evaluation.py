"""Evaluation by closures, with C's meaning: integers saturate at 64 bits, and x / 0 is 0."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from autotune.expr.logarithm import log2
from autotune.expr.syntax import TOOLCHAIN, Expr
from autotune.expr.values import INT_MAX, INT_MIN, Value, Version

Compiled: TypeAlias = Callable[[Sequence[Any]], Any]

_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: float(a) / float(b) if b else 0.0,
    ast.FloorDiv: lambda a, b: a // b if b else 0,
    ast.Mod: lambda a, b: a % b if b else 0,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": lambda a: _saturate(abs(a)),
    "ceil_div": lambda a, b: _saturate(-(-a // b)) if b else 0,
    "log2": log2,
    "max": lambda *values: _promote(max(values), values),
    "min": lambda *values: _promote(min(values), values),
}


def evaluate(expr: Expr, values: Mapping[str, Value]) -> Any:
    """Return the value of a checked expression."""
    names = sorted(expr.names)
    return compile_expr(expr, names)([values[name] for name in names])


def compile_expr(expr: Expr, names: Sequence[str]) -> Compiled:
    """Return a function of one sequence, which holds the values of `names` in that order."""
    return _compile(expr.tree, {name: slot for slot, name in enumerate(names)})


def _saturate(number: Any) -> Any:
    return number if isinstance(number, float) else max(INT_MIN, min(number, INT_MAX))


def _promote(result: Any, operands: Sequence[Any]) -> Any:
    return float(result) if any(isinstance(each, float) for each in operands) else int(result)


def _compile(node: ast.expr, slots: Mapping[str, int]) -> Compiled:
    match node:
        case ast.Constant(value=value):
            return lambda _: value
        case ast.Name(id=name):
            return operator.itemgetter(slots[name])
        case ast.UnaryOp():
            operand = _compile(node.operand, slots)
            if isinstance(node.op, ast.Not):
                return lambda row: not operand(row)
            return lambda row: _saturate(-operand(row))
        case ast.BoolOp():
            return _logic(node.op, [_compile(each, slots) for each in node.values])
        case ast.BinOp():
            return _arithmetic(node, slots)
        case ast.IfExp():
            test, body, orelse = (_compile(each, slots) for each in (node.test, node.body, node.orelse))
            return lambda row: body(row) if test(row) else orelse(row)
        case ast.Call(func=ast.Name(id=name)):
            function, arguments = _FUNCTIONS[name], [_compile(each, slots) for each in node.args]
            return lambda row: function(*[argument(row) for argument in arguments])
    assert isinstance(node, ast.Compare)
    return _comparison(node, slots)


def _logic(op: ast.boolop, parts: list[Compiled]) -> Compiled:
    if len(parts) == 1:
        return parts[0]
    first, second = _logic(op, parts[: len(parts) // 2]), _logic(op, parts[len(parts) // 2 :])
    if isinstance(op, ast.And):
        return lambda row: first(row) and second(row)
    return lambda row: first(row) or second(row)


def _arithmetic(node: ast.BinOp, slots: Mapping[str, int]) -> Compiled:
    apply, left, right = _ARITHMETIC[type(node.op)], _compile(node.left, slots), _compile(node.right, slots)
    return lambda row: x if INT_MIN <= (x := apply(left(row), right(row))) <= INT_MAX else _saturate(x)


def _comparison(node: ast.Compare, slots: Mapping[str, int]) -> Compiled:
    compare, sides = _COMPARISONS[type(node.ops[0])], [node.left, node.comparators[0]]
    if any(isinstance(side, ast.Name) and side.id.startswith(TOOLCHAIN) for side in sides):
        sides = [ast.Constant(_versions(s.value)) if isinstance(s, ast.Constant) else s for s in sides]
    left, right = (_compile(side, slots) for side in sides)
    if not isinstance(sides[1], ast.Constant) or _is_large(sides[1].value):
        return lambda row: _compare_as_c(compare, left(row), right(row))
    constant = sides[1].value
    return lambda row: compare(left(row), constant)


def _is_large(value: Any) -> bool:
    """Return whether rounding an integer to a float could change how it compares with `value`."""
    if isinstance(value, tuple):
        return any(map(_is_large, value))
    return isinstance(value, int | float) and abs(value) >= 2**53


def _compare_as_c(compare: Callable[[Any, Any], bool], left: Any, right: Any) -> bool:
    """Compare as C does, which rounds an integer to a float first. Python compares them exactly."""
    if type(left) is type(right):
        return compare(left, right)
    if isinstance(right, tuple):
        return compare(left, [left for item in right if _compare_as_c(operator.eq, left, item)])
    if isinstance(left, int | float) and isinstance(right, int | float):
        return compare(float(left), float(right))
    return compare(left, right)


def _versions(literal: Any) -> Any:
    return tuple(map(Version.parse, literal)) if isinstance(literal, tuple) else Version.parse(literal)
