"""Partial evaluation: what is left of an expression once some of its names are known."""

import ast
import math
from collections.abc import Mapping
from typing import Any

from autotune.expr.evaluation import evaluate
from autotune.expr.syntax import TOOLCHAIN, Expr, names_in, parse
from autotune.expr.values import Value, Version


def fold(expr: Expr, known: Mapping[str, Value | Expr]) -> Expr:
    """Substitute values or other expressions for names, and simplify the result."""
    values = {name: each for name, each in known.items() if not isinstance(each, Expr)}

    def visit(node: ast.expr) -> ast.expr:
        if names_in(node) <= values.keys():
            value: Any = evaluate(Expr("", node), values)
            # Versions and infinities have no literal form.
            if not isinstance(value, Version) and (not isinstance(value, float) or math.isfinite(value)):
                return ast.Constant(value)
        match node:
            case ast.Name(id=name) if isinstance(other := known.get(name), Expr):
                return visit(other.tree)
            case ast.BoolOp():
                return _connect(node.op, [visit(each) for each in node.values])
            case ast.IfExp():
                test = visit(node.test)
                if isinstance(test, ast.Constant):
                    return visit(node.body if test.value else node.orelse)
                return ast.IfExp(test, visit(node.body), visit(node.orelse))
            case ast.UnaryOp():
                return constant(ast.UnaryOp(node.op, visit(node.operand)))
            case ast.BinOp():
                return constant(ast.BinOp(visit(node.left), node.op, visit(node.right)))
            case ast.Compare():
                return constant(ast.Compare(visit(node.left), node.ops, [visit(node.comparators[0])]))
            case ast.Call():
                return constant(ast.Call(node.func, [visit(each) for each in node.args], []))
        return node

    def constant(node: ast.expr) -> ast.expr:
        if names_in(node):
            return node
        value = evaluate(Expr("", node), {})
        return node if isinstance(value, float) and not math.isfinite(value) else ast.Constant(value)

    return Expr.of(visit(expr.tree))


def fold_versions(
    condition: Expr, known: Mapping[str, Value | Expr], versions: Mapping[str, Version | None]
) -> Expr:
    """Fold a condition for one arch and toolchain. It is false if it still depends on an unknown version."""
    rest = fold(condition, known)
    read = {name: versions.get(name[len(TOOLCHAIN) :]) for name in rest.names if name.startswith(TOOLCHAIN)}
    found = {name: version for name, version in read.items() if version is not None}
    return fold(rest, found) if len(found) == len(read) else parse("False")


def _connect(op: ast.boolop, parts: list[ast.expr]) -> ast.expr:
    deciding = isinstance(op, ast.Or)
    if any(isinstance(part, ast.Constant) and bool(part.value) == deciding for part in parts):
        return ast.Constant(deciding)
    rest = [part for part in parts if not isinstance(part, ast.Constant)]
    if not rest:
        return ast.Constant(not deciding)
    return rest[0] if len(rest) == 1 else ast.BoolOp(op, rest)
