"""Expressions as Python source with the language's meaning."""

import ast
from collections.abc import Mapping
from typing import Any

from autotune.expr import TOOLCHAIN, Expr, Kind, Version
from autotune.expr.kinds import infer

# The functions that the source may call.
DEFINITIONS = {
    "_wrap": "def _wrap(a):\n    return (a + 2**63) % 2**64 - 2**63",
    "_div": "def _div(a, b):\n    return float(a) / float(b) if b else 0.0",
    "_floor_div": "def _floor_div(a, b):\n    return a // b if b else 0",
    "_ceil_div": "def _ceil_div(a, b):\n    return -(-a // b) if b else 0",
    "_mod": "def _mod(a, b):\n    return a % b if b else 0",
}
_DIVISIONS: dict[type, str] = {ast.Div: "_div", ast.FloorDiv: "_floor_div", ast.Mod: "_mod"}


def to_python(expr: Expr, kinds: Mapping[str, Kind], spelling: Mapping[str, str]) -> str:
    """A version is spelt as something that gives a tuple of three numbers."""

    def call(name: str, *arguments: ast.expr) -> ast.expr:
        return ast.Call(ast.Name(name), list(arguments), [])

    def visit(node: ast.expr) -> ast.expr:
        match node:
            case ast.Name(id=name):
                return ast.Name(spelling[name])
            case ast.UnaryOp(op=ast.Not()):
                return ast.UnaryOp(node.op, visit(node.operand))
            case ast.BoolOp():
                return ast.BoolOp(node.op, [visit(each) for each in node.values])
            case ast.IfExp():
                return ast.IfExp(visit(node.test), visit(node.body), visit(node.orelse))
            case ast.Compare():
                return compare(node.left, node.ops[0], node.comparators[0])
            case ast.BinOp(op=ast.FloorDiv() | ast.Mod(), right=ast.Constant(value=int() as by)) if by > 0:
                return ast.BinOp(visit(node.left), node.op, node.right)
            case ast.BinOp() if type(node.op) in _DIVISIONS:
                result = call(_DIVISIONS[type(node.op)], visit(node.left), visit(node.right))
            case ast.BinOp():
                result = ast.BinOp(visit(node.left), node.op, visit(node.right))
            case ast.UnaryOp():
                result = ast.UnaryOp(node.op, visit(node.operand))
            case ast.Call(func=ast.Name(id=name)):
                result = call("_ceil_div" if name == "ceil_div" else name, *map(visit, node.args))
                if name in ("min", "max"):
                    return call("float", result) if infer(node, kinds) == "float" else result
            case _:
                return node
        return result if infer(node, kinds) == "float" else call("_wrap", result)

    def compare(left: ast.expr, op: ast.cmpop, right: ast.expr) -> ast.expr:
        sides = [left, right]
        if any(isinstance(side, ast.Name) and side.id.startswith(TOOLCHAIN) for side in sides):
            sides = [
                ast.Constant(_triples(s.value)) if isinstance(s, ast.Constant) else visit(s) for s in sides
            ]
        elif {infer(side, kinds) for side in sides} == {"int", "float"}:
            sides = [call("float", visit(s)) if infer(s, kinds) == "int" else visit(s) for s in sides]
        else:
            sides = [visit(side) for side in sides]
        return ast.Compare(sides[0], [op], [sides[1]])

    return ast.unparse(visit(expr.tree))


def triple(version: Version | None) -> tuple[int, int, int] | None:
    return None if version is None else (version.major, version.minor, version.patch)


def _triples(literal: Any) -> Any:
    return tuple(map(_triples, literal)) if isinstance(literal, tuple) else triple(Version.parse(literal))
