"""Expressions as the conditions of GiMMiK's configuration files, which compare one field with a constant."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from autotune.errors import AutotuneError
from autotune.expr import Expr, evaluate, parse

# GiMMiK's name for each thing that a condition can compare.
FIELDS = {name: name.replace("_", "-") for name in ("m", "k", "n", "nnz", "density", "unique_abs", "k_used")}
FIELDS[parse("nnz / (m * k)").text] = "density"
_OPERATORS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "lte", ast.Gt: "gt", ast.GtE: "gte"}
_MIRRORED = {"lt": "gt", "lte": "gte", "gt": "lt", "gte": "lte"}


@dataclass(frozen=True)
class Test:
    field: str
    operator: str
    value: Any


@dataclass(frozen=True)
class Join:
    """A logical operator over conditions. A "not" has one part."""

    kind: Literal["all", "any", "not"]
    parts: tuple["Condition", ...]


Condition: TypeAlias = Test | Join
TRUE, FALSE = Join("all", ()), Join("any", ())


def negated(condition: Condition) -> Condition:
    if condition in (TRUE, FALSE):
        return TRUE if condition == FALSE else FALSE
    if isinstance(condition, Join) and condition.kind == "not":
        return condition.parts[0]
    return Join("not", (condition,))


def terms(condition: Condition, kind: str = "all") -> tuple[Condition, ...]:
    return condition.parts if isinstance(condition, Join) and condition.kind == kind else (condition,)


def all_of(*conditions: Condition) -> Condition:
    return _joined("all", conditions, FALSE)


def any_of(*conditions: Condition) -> Condition:
    """Return the disjunction, with the terms that all alternatives share factored out."""
    alternatives = [terms(each) for each in terms(_joined("any", conditions, TRUE), "any")]
    shared = [each for first in alternatives[:1] for each in first if all(each in a for a in alternatives)]
    rests = (all_of(*(each for each in alternative if each not in shared)) for alternative in alternatives)
    return all_of(*shared, _joined("any", rests, TRUE))


# The axes that are 0 or 1, with the condition under which they are 1.
SWITCHES = {"beta": negated(Test("beta-zero", "eq", True)), "aligned": Test("aligne", "divisible-by", 2)}


def translated(expr: Expr) -> Condition:
    """Return the condition for an expression whose facts, features and categories are already folded in."""
    node = expr.tree
    if not expr.names:
        return TRUE if evaluate(expr, {}) else FALSE
    if len(expr.names) == 1 and (name := min(expr.names)) in SWITCHES:
        on, off = (TRUE if evaluate(expr, {name: value}) else FALSE for value in (1, 0))
        return _either(SWITCHES[name], on, off)
    match node:
        case ast.BoolOp():
            join = all_of if isinstance(node.op, ast.And) else any_of
            return join(*(translated(Expr.of(each)) for each in node.values))
        case ast.UnaryOp(op=ast.Not()):
            return negated(translated(Expr.of(node.operand)))
        case ast.IfExp():
            return _either(*(translated(Expr.of(each)) for each in (node.test, node.body, node.orelse)))
        case ast.Compare(left=ast.Constant(value=value), ops=[op], comparators=[side]) if (
            type(op) in _OPERATORS
        ):
            return _comparison(side, _MIRRORED.get(_OPERATORS[type(op)], _OPERATORS[type(op)]), value, expr)
        case ast.Compare(ops=[op], comparators=[ast.Constant(value=value)]):
            test = _comparison(node.left, _OPERATORS.get(type(op), "in"), value, expr)
            return negated(test) if isinstance(op, ast.NotIn) else test
    raise _untranslatable(expr)


def from_json(data: Mapping[str, Any]) -> Condition:
    if "not" in data:
        return negated(from_json(data["not"]))
    if "all" in data or "any" in data:
        return all_of(*map(from_json, data["all"])) if "all" in data else any_of(*map(from_json, data["any"]))
    operator, value = next(each for each in data.items() if each[0] != "field")
    return Test(data["field"], operator, tuple(value) if isinstance(value, list) else value)


def to_json(condition: Condition) -> dict[str, Any]:
    """Return the condition as JSON, with one operator a test, as GiMMiK reads only the first."""
    if isinstance(condition, Test):
        return {"field": condition.field, condition.operator: condition.value}
    parts = [to_json(each) for each in condition.parts]
    return {condition.kind: parts[0] if condition.kind == "not" else parts}


def _joined(kind: Literal["all", "any"], conditions: Iterable[Condition], decisive: Join) -> Condition:
    parts = dict.fromkeys(each for condition in conditions for each in terms(condition, kind))
    if decisive in parts or any(negated(each) in parts for each in parts):
        return decisive
    return next(iter(parts)) if len(parts) == 1 else Join(kind, tuple(parts))


def _either(test: Condition, yes: Condition, no: Condition) -> Condition:
    return any_of(all_of(test, yes), all_of(negated(test), no))


def _comparison(side: ast.expr, operator: str, value: Any, whole: Expr) -> Condition:
    if (text := ast.unparse(side)) in FIELDS:
        return Test(FIELDS[text], operator, value)
    match side:
        case ast.BinOp(op=ast.Mod(), right=ast.Constant(value=int() as by)) if by > 0 and value == 0:
            if (field := FIELDS.get(ast.unparse(side.left))) and operator in ("eq", "lte", "ne", "gt"):
                test = Test(field, "divisible-by", by)
                return test if operator in ("eq", "lte") else negated(test)
    raise _untranslatable(whole)


def _untranslatable(expr: Expr) -> AutotuneError:
    return AutotuneError(
        f"GiMMiK's conditions cannot say `{expr}`: they compare m, k, n, nnz, density, unique_abs, k_used, "
        "beta or aligned with a constant. Fit with --no-derived, or export with --format gimmik-python."
    )
