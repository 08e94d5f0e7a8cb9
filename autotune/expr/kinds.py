"""Type checking, so that an expression that is accepted has one meaning in Python and in C."""

import ast
from collections.abc import Mapping
from typing import Literal, TypeAlias

from autotune.errors import AutotuneError, suggest
from autotune.expr.syntax import Expr
from autotune.expr.values import Value, Version

Kind: TypeAlias = Literal["bool", "int", "float", "str", "version", "list"]

_WORDS: dict[Kind, str] = {
    "bool": "a condition",
    "int": "an integer",
    "float": "a float",
    "str": "a string",
    "version": "a version",
    "list": "a list",
}
_NUMBERS: tuple[Kind, ...] = ("int", "float", "bool")
_KINDS: dict[type, Kind] = {
    bool: "bool",
    int: "int",
    float: "float",
    str: "str",
    Version: "version",
    tuple: "list",
}


def kind_of(value: Value) -> Kind:
    return _KINDS[type(value)]


def check(expr: Expr, kinds: Mapping[str, Kind], *wanted: Kind, where: str = "expression") -> Kind:
    """Return the kind of `expr` from those of its names. Raise if it is not among `wanted`, if given."""
    try:
        return _expect(expr.tree, kinds, *wanted) if wanted else infer(expr.tree, kinds)
    except AutotuneError as error:
        raise AutotuneError(f"{where}: in `{expr.text[:200]}`: {error}") from error


def outcomes(expr: Expr) -> frozenset[str]:
    """Return the string constants that `expr` can give: for an incumbent, the variants it names."""

    def under(node: ast.expr) -> frozenset[str]:
        match node:
            case ast.IfExp():
                return under(node.body) | under(node.orelse)
            case ast.Constant(value=str() as text):
                return frozenset([text])
        return frozenset()

    return under(expr.tree)


def infer(node: ast.expr, kinds: Mapping[str, Kind]) -> Kind:
    """Return the kind of one node of a parsed expression."""
    match node:
        case ast.Constant():
            return _KINDS[type(node.value)]
        case ast.Name(id=name):
            if name not in kinds:
                hint = suggest(name, [*kinds, "True", "False"] if name in ("true", "false") else kinds)
                raise AutotuneError(f"unknown name {name!r} (a string needs quotes). {hint}")
            return kinds[name]
        case ast.UnaryOp(op=ast.Not()):
            return _expect(node.operand, kinds, "bool")
        case ast.UnaryOp():
            return _number([node.operand], kinds)
        case ast.BoolOp():
            for each in node.values:
                _expect(each, kinds, "bool")
            return "bool"
        case ast.BinOp(op=ast.FloorDiv() | ast.Mod()):
            return _integers([node.left, node.right], kinds)
        case ast.BinOp():
            kind = _number([node.left, node.right], kinds)
            return "float" if isinstance(node.op, ast.Div) else kind
        case ast.Call(func=ast.Name(id="ceil_div")):
            return _integers(node.args, kinds)
        case ast.Call(func=ast.Name(id="log2")):
            _integers(node.args, kinds)
            return "float"
        case ast.Call():
            return _number(node.args, kinds)
        case ast.IfExp():
            _expect(node.test, kinds, "bool")
            first, second = (_expect(each, kinds, *_NUMBERS, "str") for each in (node.body, node.orelse))
            if first != second and "float" in (first, second) and "str" not in (first, second):
                raise AutotuneError("one branch is an integer and the other a float. Write 1.0 for 1.")
            return first if first == second else _number([node.body, node.orelse], kinds)
    assert isinstance(node, ast.Compare)
    _comparison(node.left, node.ops[0], node.comparators[0], kinds)
    return "bool"


def _expect(node: ast.expr, kinds: Mapping[str, Kind], *wanted: Kind) -> Kind:
    return _require(node, infer(node, kinds), *wanted)


def _require(node: ast.expr, kind: Kind, *wanted: Kind) -> Kind:
    if kind not in wanted:
        need = "a number" if set(wanted) >= set(_NUMBERS) else " or ".join(_WORDS[each] for each in wanted)
        raise AutotuneError(f"`{ast.unparse(node)}` is {_WORDS[kind]}, where {need} is needed.")
    return kind


def _number(nodes: list[ast.expr], kinds: Mapping[str, Kind]) -> Kind:
    return "float" if "float" in [_expect(each, kinds, *_NUMBERS) for each in nodes] else "int"


def _integers(nodes: list[ast.expr], kinds: Mapping[str, Kind]) -> Kind:
    for each in nodes:
        _expect(each, kinds, "int", "bool")
    return "int"


def _comparison(left: ast.expr, op: ast.cmpop, right: ast.expr, kinds: Mapping[str, Kind]) -> None:
    first, second = infer(left, kinds), infer(right, kinds)
    if isinstance(op, ast.In | ast.NotIn):
        _require(right, second, "list")
        _require(left, first, *_NUMBERS, "str", "version")
        if isinstance(right, ast.Constant) and isinstance(right.value, tuple):
            for item in right.value:
                _comparison(left, ast.Eq(), ast.Constant(item), kinds)
    elif "version" in (first, second):
        other = right if first == "version" else left
        if not (isinstance(other, ast.Constant) and isinstance(other.value, str)):
            raise AutotuneError('a version is compared with a quoted version, such as "2.0.0".')
        Version.parse(other.value)
    elif first == "str":
        _require(right, second, "str")
        if not isinstance(op, ast.Eq | ast.NotEq):
            raise AutotuneError("strings have no order. Use ==, != or in.")
    else:
        _require(left, first, *_NUMBERS)
        _require(right, second, *_NUMBERS)
