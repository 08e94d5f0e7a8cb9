"""Expressions as Python syntax trees with the same meaning: for exported modules, and for fast lookups."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from autotune.expr.kinds import Kind, infer
from autotune.expr.syntax import TOOLCHAIN
from autotune.expr.values import INT_MAX, INT_MIN, Version


def _saturate(a: int) -> int:
    return max(-(2**63), min(a, 2**63 - 1))


def _div(a: float, b: float) -> float:
    return float(a) / float(b) if b else 0.0


def _floor_div(a: int, b: int) -> int:
    return _saturate(a // b) if b else 0


def _ceil_div(a: int, b: int) -> int:
    return _saturate(-(-a // b)) if b else 0


def _mod(a: int, b: int) -> int:
    return a % b if b else 0


def _log2(a: int) -> float:
    # The logarithm is rounded down to a sixteenth.
    return ((int(a) ** 16).bit_length() - 1) / 16 if a > 0 else 0.0


# What a tree may call, beside abs, float, max and min. Exported modules get a copy of their source.
FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    each.__name__: each for each in (_saturate, _div, _floor_div, _ceil_div, _mod, _log2)
}
_DIVISIONS: dict[type, str] = {ast.Div: "_div", ast.FloorDiv: "_floor_div", ast.Mod: "_mod"}


@dataclass(frozen=True)
class ToPython:
    """Translates checked expressions. It builds every node afresh, from the nodes of the language only."""

    kinds: Mapping[str, Kind]
    # The variable for each name. A version's must hold a tuple of three numbers.
    spelling: Mapping[str, str]
    # Test for the rare cases in line, which is faster than a call and harder to read.
    inline: bool = False

    def source(self, node: ast.expr) -> str:
        return ast.unparse(self.tree(node))

    def tree(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Constant():
                return ast.Constant(node.value)
            case ast.Name(id=name):
                return load(self.spelling[name])
            case ast.UnaryOp(op=ast.Not()):
                return ast.UnaryOp(node.op, self.tree(node.operand))
            case ast.UnaryOp():
                return self._saturated(node, ast.UnaryOp(node.op, self.tree(node.operand)))
            case ast.BoolOp():
                return ast.BoolOp(node.op, [self.tree(each) for each in node.values])
            case ast.IfExp():
                return ast.IfExp(self.tree(node.test), self.tree(node.body), self.tree(node.orelse))
            case ast.BinOp() if type(node.op) in _DIVISIONS:
                return self._division(node)
            case ast.BinOp():
                return self._saturated(node, ast.BinOp(self.tree(node.left), node.op, self.tree(node.right)))
            case ast.Call(func=ast.Name(id="ceil_div" | "log2" as name)):
                return call(f"_{name}", *map(self.tree, node.args))
            case ast.Call(func=ast.Name(id=name)):
                result = call(name, *map(self.tree, node.args))
                if name == "abs":
                    return self._saturated(node, result)
                return call("float", result) if infer(node, self.kinds) == "float" else result
        assert isinstance(node, ast.Compare)
        left, right = node.left, node.comparators[0]
        return ast.Compare(self._side(left, right), node.ops, [self._side(right, left)])

    def _saturated(self, node: ast.expr, result: ast.expr) -> ast.expr:
        if infer(node, self.kinds) == "float" or self._scales_a_condition(node):
            return result
        if not self.inline:
            return call("_saturate", result)
        held = ast.NamedExpr(ast.Name("_x", ast.Store()), result)
        fits = ast.Compare(ast.Constant(INT_MIN), [ast.LtE(), ast.LtE()], [held, ast.Constant(INT_MAX)])
        return ast.IfExp(fits, load("_x"), call("_saturate", load("_x")))

    def _scales_a_condition(self, node: ast.expr) -> bool:
        match node:
            case ast.BinOp(left=ast.Constant(), op=ast.Mult(), right=right):
                return infer(right, self.kinds) == "bool"
        return False

    def _division(self, node: ast.BinOp) -> ast.expr:
        left, right, function = self.tree(node.left), self.tree(node.right), _DIVISIONS[type(node.op)]
        match node.op, right:
            case ast.FloorDiv() | ast.Mod(), ast.Constant(value=int() as by) if by > 0:
                return ast.BinOp(left, node.op, right)
            case ast.FloorDiv() | ast.Mod(), ast.Name() if self.inline:
                positive = ast.Compare(right, [ast.Gt()], [ast.Constant(0)])
                # The rare branch is not inline, so that nested divisions do not double the code each time.
                rare = call(function, ToPython(self.kinds, self.spelling).tree(node.left), right)
                return ast.IfExp(positive, ast.BinOp(left, node.op, right), rare)
        return call(function, left, right)

    def _side(self, node: ast.expr, other: ast.expr) -> ast.expr:
        """Return one side of a comparison. As in C, an integer that meets a float is first rounded to one."""
        if isinstance(node, ast.Constant) and isinstance(other, ast.Name) and other.id.startswith(TOOLCHAIN):
            return ast.Constant(_triples(node.value))
        if infer(node, self.kinds) == "int" and infer(other, self.kinds) == "float":
            if isinstance(node, ast.Constant) and isinstance(node.value, int):
                return ast.Constant(float(node.value))
            return call("float", self.tree(node))
        return self.tree(node)


def load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(load(name), list(arguments), [])


def triple(version: Version | None) -> tuple[int, int, int] | None:
    return None if version is None else (version.major, version.minor, version.patch)


def _triples(literal: Any) -> Any:
    return tuple(map(_triples, literal)) if isinstance(literal, tuple) else triple(Version.parse(literal))
