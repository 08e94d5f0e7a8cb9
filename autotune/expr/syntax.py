"""Parsing: text becomes a Python syntax tree that holds only the nodes of the language."""

import ast
import keyword
import math
import re
import warnings
from dataclasses import dataclass, field
from functools import cached_property

from autotune.errors import AutotuneError, suggest
from autotune.expr.values import INT_MAX, INT_MIN

MAX_DEPTH = 64
MAX_LENGTH = 100_000
TOOLCHAIN = "toolchain."
# Fewest and most arguments.
FUNCTIONS = {"abs": (1, 1), "ceil_div": (2, 2), "log2": (1, 1), "max": (2, 16), "min": (2, 16)}

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod)


@dataclass(frozen=True)
class Expr:
    """A parsed expression.

    In `tree` a dotted name such as `arch.family` is one `ast.Name`, a list is one `ast.Constant` that holds
    a tuple, and a negative number is a constant.
    """

    text: str
    tree: ast.expr = field(compare=False, repr=False)

    @classmethod
    def of(cls, tree: ast.expr) -> "Expr":
        return cls(ast.unparse(tree), tree)

    @cached_property
    def names(self) -> frozenset[str]:
        return names_in(self.tree)

    def calls(self, function: str) -> bool:
        called = (node.func for node in ast.walk(self.tree) if isinstance(node, ast.Call))
        return any(isinstance(each, ast.Name) and each.id == function for each in called)

    def __str__(self) -> str:
        return self.text


def is_name(text: str) -> bool:
    """Return whether an axis, feature or parameter may be called this."""
    return bool(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text)) and not keyword.iskeyword(text)


def names_in(node: ast.AST) -> frozenset[str]:
    """Return the variables read under `node`. Function names are not among them."""
    if isinstance(node, ast.Name):
        return frozenset([node.id])
    children = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return frozenset().union(*map(names_in, children))


def parse(text: str, where: str = "expression") -> Expr:
    """Parse `text`. `where` opens any error message."""
    if len(text) > MAX_LENGTH:
        raise AutotuneError(f"{where}: an expression may have at most {MAX_LENGTH} characters.")
    line = re.sub(r"\s*[\r\n]\s*", " ", text).strip()
    shown = line if len(line) < 200 else line[:200] + "..."
    try:
        with warnings.catch_warnings(action="ignore"):
            return Expr.of(_restrict(ast.parse(line, mode="eval").body, 0))
    except SyntaxError as error:
        column = f" at column {error.offset}" if error.offset else ""
        raise AutotuneError(
            f"{where}: cannot parse `{shown}`: {error.msg}{column}. "
            "Expressions use Python syntax: ==, and, or, not, `A if CONDITION else B`."
        ) from error
    except (RecursionError, MemoryError) as error:
        raise AutotuneError(f"{where}: an expression may nest at most {MAX_DEPTH} deep.") from error
    except (AutotuneError, ValueError) as error:
        raise AutotuneError(f"{where}: in `{shown}`: {error}") from error


def _restrict(node: ast.expr, depth: int) -> ast.expr:
    if depth > MAX_DEPTH:
        raise RecursionError

    def inner(child: ast.expr) -> ast.expr:
        return _restrict(child, depth + 1)

    match node:
        case ast.Constant(value=bool() | int() | float() | str() as value):
            return _constant(value)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return _constant(-number)
        case ast.Name():
            return ast.Name(node.id)
        case ast.Attribute(value=ast.Name(id="arch" | "toolchain" as scope)):
            return ast.Name(f"{scope}.{node.attr}")
        case ast.Tuple() | ast.List() | ast.Set():
            items = [inner(item) for item in node.elts]
            values = [item.value for item in items if isinstance(item, ast.Constant)]
            if len(values) < len(items) or any(isinstance(each, tuple) for each in values):
                raise AutotuneError("a list may hold only numbers or quoted strings.")
            return ast.Constant(tuple(values))  # type: ignore[arg-type]
        case ast.UnaryOp(op=ast.USub() | ast.Not()):
            return ast.UnaryOp(node.op, inner(node.operand))
        case ast.BinOp() if isinstance(node.op, _ARITHMETIC):
            return ast.BinOp(inner(node.left), node.op, inner(node.right))
        case ast.BoolOp():
            return ast.BoolOp(node.op, [inner(each) for each in node.values])
        case ast.Compare() if not any(isinstance(op, ast.Is | ast.IsNot) for op in node.ops):
            # `a < b < c` becomes `a < b and b < c`, so that no later pass meets a chain.
            sides = [inner(each) for each in (node.left, *node.comparators)]
            pairs: list[ast.expr] = [
                ast.Compare(sides[i], [op], [sides[i + 1]]) for i, op in enumerate(node.ops)
            ]
            if any(isinstance(each, ast.Compare) for side in sides[1:-1] for each in ast.walk(side)):
                raise AutotuneError("a chained comparison may not hold another comparison in its middle.")
            return pairs[0] if len(pairs) == 1 else ast.BoolOp(ast.And(), pairs)
        case ast.IfExp():
            return ast.IfExp(inner(node.test), inner(node.body), inner(node.orelse))
        case ast.Call(func=ast.Name(id=name), keywords=[]):
            if name not in FUNCTIONS:
                raise AutotuneError(f"there is no function {name!r}. {suggest(name, FUNCTIONS)}")
            fewest, most = FUNCTIONS[name]
            if not fewest <= len(node.args) <= most:
                count = fewest if fewest == most else f"{fewest} to {most}"
                raise AutotuneError(f"{name} takes {count} argument{'s' if most > 1 else ''}.")
            return ast.Call(ast.Name(name), [inner(each) for each in node.args], [])
    raise AutotuneError(
        f"`{ast.unparse(node)}` is not allowed. The language has + - * / // %, comparisons, in, and, or, "
        f"not, if-else and {', '.join(FUNCTIONS)}."
    )


def _constant(value: bool | int | float | str) -> ast.Constant:
    if isinstance(value, int) and not INT_MIN <= value <= INT_MAX:
        raise AutotuneError("an integer must fit in 64 bits.")
    if isinstance(value, float) and not math.isfinite(value):
        raise AutotuneError("a number must be finite.")
    return ast.Constant(value)
