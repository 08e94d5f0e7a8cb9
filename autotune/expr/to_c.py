"""Expressions as C with the same meaning.

The range of every integer is tracked. Where it rules out overflow and negative operands the code has plain
operators, and elsewhere it calls a function that saturates or floors as the language does.
"""

import ast
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from autotune.expr.kinds import Kind, infer
from autotune.expr.logarithm import STEPS, least_integer, log2
from autotune.expr.syntax import Expr
from autotune.expr.values import INT_MAX, INT_MIN, Version

# C's precedence, loosest first.
CHOICE, OR, AND, COMPARE, SUM, PRODUCT, UNARY, ATOM = range(8)

_SYMBOLS: dict[type, str] = {
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*"},
}
_OPPOSITE: dict[type, type] = {
    **{ast.Eq: ast.NotEq, ast.Lt: ast.GtE, ast.Gt: ast.LtE, ast.In: ast.NotIn},
    **{ast.NotEq: ast.Eq, ast.GtE: ast.Lt, ast.LtE: ast.Gt, ast.NotIn: ast.In},
}
_SATURATING = {"+": "sat_add", "-": "sat_sub", "*": "sat_mul"}
_NEGATED = "(a == INT64_MIN ? INT64_MAX : -a)"
_FUNCTIONS = {
    "sat_add": "b > 0 && a > INT64_MAX - b ? INT64_MAX : b < 0 && a < INT64_MIN - b ? INT64_MIN : a + b",
    "sat_sub": "b < 0 && a > INT64_MAX + b ? INT64_MAX : b > 0 && a < INT64_MIN + b ? INT64_MIN : a - b",
    "sat_mul": "fits ? wrapped : rough > 0 ? INT64_MAX : INT64_MIN",
    "floor_div": f"b == 0 ? 0 : b == -1 ? {_NEGATED} : a / b - (a % b != 0 && (a < 0) != (b < 0))",
    "ceil_div": f"b == 0 ? 0 : b == -1 ? {_NEGATED} : a / b + (a % b != 0 && (a < 0) == (b < 0))",
    "floor_mod": "b == 0 || b == -1 ? 0 : a % b != 0 && (a < 0) != (b < 0) ? a % b + b : a % b",
    "iabs": f"a < 0 ? {_NEGATED} : a",
    "imin": "b < a ? b : a",
    "imax": "b > a ? b : a",
    "fdiv": "b == 0 ? 0 : a / b",
    "fabs": "a < 0 ? -a : a",
    "fmin": "b < a ? b : a",
    "fmax": "b > a ? b : a",
    "log2": f"((63 - zeros) * {STEPS} + part + (value << zeros > ends[part])) / {STEPS}.0",
}
# Statements before a function's result. A test of overflow by division would cost more than a whole lookup.
_PREAMBLES = {
    "sat_mul": (
        "const double rough = (double) a * (double) b;",
        "const int64_t wrapped = (int64_t) ((uint64_t) a * (uint64_t) b);",
        "const bool fits = rough > -1e19 && rough < 1e19 && (wrapped < 0) == (rough < 0);",
    ),
    "log2": (
        "// The logarithm is rounded down to a sixteenth. Entry i is just below 2^(63 + (i + 1)/16).",
        f"static const uint64_t ends[{STEPS}] = {{",
        *(
            "    "
            + " ".join(f"{least_integer(63 * STEPS + at + 1) - 1:#x}u," for at in range(first, first + 4))
            for first in range(0, STEPS, 4)
        ),
        "};",
        "// The sixteenths that the five bits after the leading one give. The other bits add at most one.",
        "static const unsigned char least[32] = {",
        "    " + " ".join(f"{int(log2(32 + at) * STEPS) % STEPS}," for at in range(32)),
        "};",
        "const uint64_t value = a > 0 ? (uint64_t) a : 1;",
        "#ifdef __GNUC__",
        "const int zeros = __builtin_clzll(value);",
        "#else",
        "int zeros = 0;",
        "while (value << zeros >> 63 == 0) zeros++;",
        "#endif",
        "const int part = least[value << zeros >> 58 & 31];",
    ),
}
FUNCTION_NAMES = (*_FUNCTIONS, "quotient_at_most")


@dataclass(frozen=True)
class Scope:
    """The C names of an expression's variables, and what the surrounding code has established of them."""

    kinds: Mapping[str, Kind]
    # An integer is an `int64_t`, a float a `double`, and a version what the macro PREFIX_VERSION gives.
    spelling: Mapping[str, str]
    # Opens the names of the functions that `definitions` gives.
    prefix: str
    # The constant for a value of a category.
    constant: Callable[[str, str], str]
    # The categories that are C strings. The others are integers.
    strings: frozenset[str] = frozenset()
    bounds: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    values: Mapping[str, frozenset[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Code:
    text: str
    level: int = ATOM
    # The range of an integer or a condition.
    low: int = INT_MIN
    high: int = INT_MAX
    is_float: bool = False
    # False if C may give it the type `int`.
    wide: bool = True

    def at(self, level: int) -> str:
        """Return the text, in parentheses if it binds more loosely than `level`."""
        return self.text if self.level >= level else f"({self.text})"


TRUE, FALSE = Code("true", ATOM, 1, 1, wide=False), Code("false", ATOM, 0, 0, wide=False)


def to_c(expr: Expr, scope: Scope) -> Code:
    """Translate a checked expression to C. A condition that the scope decides is `TRUE` or `FALSE`."""
    return _code(expr.tree, scope)


def definitions(code: str, prefix: str) -> list[str]:
    """Return the C definitions of the functions that `code` calls."""
    lines, quotient = [], []
    if f"{prefix}quotient_at_most(" in code:
        quotient = [
            f"static inline bool {prefix}quotient_at_most(int64_t a, int64_t b, int64_t limit) {{",
            f"    return b > 0 && b <= 0x7fffffff ? a < (limit + 1) * b : {prefix}floor_div(a, b) <= limit;",
            "}",
        ]
    for name, result in _FUNCTIONS.items():
        if re.search(rf"\b{prefix}{name}\(", "\n".join([code, *quotient])):
            kind = "double" if name in ("fdiv", "fabs", "fmin", "fmax") else "int64_t"
            parameters = f"{kind} a" if name.endswith(("abs", "log2")) else f"{kind} a, {kind} b"
            kind = "double" if name == "log2" else kind
            body = [f"    {each}" for each in (*_PREAMBLES.get(name, ()), f"return {result};")]
            lines += [f"static inline {kind} {prefix}{name}({parameters}) {{", *body, "}"]
    return lines + quotient


def connect(level: int, parts: list[Code]) -> Code:
    """Return the conditions joined by `AND` or `OR`."""
    deciding, neutral = (TRUE, FALSE) if level == OR else (FALSE, TRUE)
    rest = [each for each in dict.fromkeys(parts) if each != neutral]
    if deciding in rest:
        return deciding
    if len(rest) < 2:
        return rest[0] if rest else neutral
    texts = [each.text if each.level == level else each.at(COMPARE) for each in rest]
    return condition((" || " if level == OR else " && ").join(texts), level)


def condition(text: str, level: int = COMPARE) -> Code:
    return Code(text, level, 0, 1, wide=False)


def _code(node: ast.expr, scope: Scope) -> Code:
    match node:
        case ast.Constant(value=value):
            return _literal(value)
        case ast.Name(id=name):
            if scope.kinds[name] == "bool":
                return condition(scope.spelling[name], ATOM)
            low, high = scope.bounds.get(name, (INT_MIN, INT_MAX))
            return Code(scope.spelling[name], ATOM, low, high, scope.kinds[name] == "float")
        case ast.UnaryOp(op=ast.Not()):
            return _negation(node.operand, scope)
        case ast.UnaryOp():
            operand = _code(node.operand, scope)
            result = _arithmetic("-", _literal(0), operand, scope)
            return replace(result, text=f"-{operand.at(ATOM)}", level=UNARY) if operand.is_float else result
        case ast.BoolOp():
            level = OR if isinstance(node.op, ast.Or) else AND
            return connect(level, [_code(each, scope) for each in node.values])
        case ast.IfExp():
            return _choice(*(_code(each, scope) for each in (node.test, node.body, node.orelse)))
        case ast.Call(func=ast.Name(id=name)):
            return _call(name, [_code(each, scope) for each in node.args], scope)
        case ast.BinOp():
            left, right = _code(node.left, scope), _code(node.right, scope)
            if type(node.op) in _SYMBOLS:
                return _arithmetic(_SYMBOLS[type(node.op)], left, right, scope)
            return _division(node.op, left, right, scope)
    assert isinstance(node, ast.Compare)
    return _comparison(node.left, node.ops[0], node.comparators[0], scope)


def _literal(value: Any) -> Code:
    if isinstance(value, bool):
        return TRUE if value else FALSE
    level = UNARY if math.copysign(1, value) < 0 else ATOM
    if isinstance(value, float):
        return Code(repr(value), level, is_float=True)
    return Code("INT64_MIN" if value == INT_MIN else str(value), level, value, value, wide=abs(value) > 2**31)


def _double(code: Code) -> Code:
    if code.is_float:
        return code
    if code.low == code.high:
        return _literal(float(code.low))
    return Code(f"(double) {code.at(ATOM)}", UNARY, is_float=True)


def _applied(name: str, operands: list[Code], scope: Scope, low: int = INT_MIN, high: int = INT_MAX) -> Code:
    text = f"{scope.prefix}{name}({', '.join(each.text for each in operands)})"
    return Code(text, ATOM, low, high, operands[0].is_float)


def _arithmetic(symbol: str, left: Code, right: Code, scope: Scope) -> Code:
    level = PRODUCT if symbol == "*" else SUM
    if left.is_float or right.is_float:
        return Code(
            f"{_double(left).at(level)} {symbol} {_double(right).at(level + 1)}", level, is_float=True
        )
    corners = [
        a * b if symbol == "*" else a + b if symbol == "+" else a - b
        for a in (left.low, left.high)
        for b in (right.low, right.high)
    ]
    if min(corners) < INT_MIN or max(corners) > INT_MAX:
        low, high = (max(INT_MIN, min(each, INT_MAX)) for each in (min(corners), max(corners)))
        return _applied(_SATURATING[symbol], [left, right], scope, low, high)
    first = left.at(level) if left.wide or right.wide else f"(int64_t) {left.at(ATOM)}"
    return Code(f"{first} {symbol} {right.at(level + 1)}", level, min(corners), max(corners))


def _division(op: ast.operator, left: Code, right: Code, scope: Scope) -> Code:
    if isinstance(op, ast.Div):
        if right.is_float or right.low <= 0 <= right.high:
            return _applied("fdiv", [_double(left), _double(right)], scope)
        return Code(f"{_double(left).at(PRODUCT)} / {_double(right).at(UNARY)}", PRODUCT, is_float=True)
    if right.low <= 0:
        return _applied("floor_mod" if isinstance(op, ast.Mod) else "floor_div", [left, right], scope)
    if isinstance(op, ast.Mod):
        name, symbol, low, high = "floor_mod", "%", 0, right.high - 1
    else:
        corners = [a // b for a in (left.low, left.high) for b in (right.low, right.high)]
        name, symbol, low, high = "floor_div", "/", min(corners), max(corners)
    if left.low < 0:
        return _applied(name, [left, right], scope, low, high)
    text = f"{left.at(PRODUCT)} {symbol} {right.at(UNARY)}"
    return Code(text, PRODUCT, low, high, wide=left.wide or right.wide)


def _call(name: str, operands: list[Code], scope: Scope) -> Code:
    if name == "log2":
        return replace(_applied(name, operands, scope), is_float=True)
    is_float = any(each.is_float for each in operands)
    result, *rest = map(_double, operands) if is_float else operands
    if name == "abs":
        return result if result.low >= 0 else _applied("fabs" if is_float else "iabs", [result], scope)
    if name == "ceil_div":
        low, high = (0, result.high) if result.low >= 0 and rest[0].low >= 0 else (INT_MIN, INT_MAX)
        return _applied(name, operands, scope, low, high)
    pick = min if name == "min" else max
    for each in rest:
        low, high = pick(result.low, each.low), pick(result.high, each.high)
        result = _applied(("f" if is_float else "i") + name, [result, each], scope, low, high)
    return result


def _choice(test: Code, yes: Code, no: Code) -> Code:
    if test in (TRUE, FALSE) or yes == no:
        return no if test == FALSE else yes
    text = f"{test.at(OR)} ? {yes.at(OR)} : {no.text}"
    return Code(text, CHOICE, min(yes.low, no.low), max(yes.high, no.high), yes.is_float, yes.wide or no.wide)


def _negation(node: ast.expr, scope: Scope) -> Code:
    if isinstance(node, ast.Compare):
        # Not for floats, because a NaN fails a comparison and its opposite alike.
        kinds = [infer(side, scope.kinds) for side in (node.left, node.comparators[0])]
        if "float" not in kinds:
            return _comparison(node.left, _OPPOSITE[type(node.ops[0])](), node.comparators[0], scope)
    operand = _code(node, scope)
    return {TRUE: FALSE, FALSE: TRUE}.get(operand) or condition(f"!{operand.at(ATOM)}", COMPARE)


def _comparison(left: ast.expr, op: ast.cmpop, right: ast.expr, scope: Scope) -> Code:
    kinds = [infer(side, scope.kinds) for side in (left, right)]
    if isinstance(op, ast.In | ast.NotIn):
        items: Any = right.value if isinstance(right, ast.Constant) else ()
        level, each = (OR, ast.Eq()) if isinstance(op, ast.In) else (AND, ast.NotEq())
        if isinstance(left, ast.Name) and left.id in scope.values and scope.values[left.id] <= set(items):
            return TRUE if level == OR else FALSE
        alike = [item for item in items if isinstance(item, str) == (kinds[0] in ("str", "version"))]
        return connect(level, [_comparison(left, each, ast.Constant(item), scope) for item in alike])
    symbol = _SYMBOLS[type(op)]
    if "version" in kinds:
        return condition(f"{_version(left, scope)} {symbol} {_version(right, scope)}")
    if "str" in kinds:
        return _same_text(left, symbol, right, scope)
    if symbol in ("==", "!=") and (remainder := _remainder_against_zero(left, right, scope)):
        return condition(f"{remainder} {symbol} 0")
    if symbol == "<=" and (quick := _quotient_at_most(left, right, scope)):
        return quick
    return _ordered(_code(left, scope), symbol, _code(right, scope))


def _quotient_at_most(left: ast.expr, right: ast.expr, scope: Scope) -> Code | None:
    """Write `a // b <= limit` as a multiplication, since a division is slower than a whole lookup."""
    match left, right:
        case ast.BinOp(op=ast.FloorDiv()) as quotient, ast.Constant(value=int() as limit) if (
            0 <= limit < 2**31
        ):
            a, b, bound = _code(quotient.left, scope), _code(quotient.right, scope), _literal(int(limit) + 1)
            if b.low == b.high:
                return None
            if b.low > 0 and b.high < 2**31:
                return _ordered(a, "<", _arithmetic("*", bound, b, scope) if limit else b)
            return condition(f"{scope.prefix}quotient_at_most({a.text}, {b.text}, {int(limit)})", ATOM)
    return None


def _remainder_against_zero(left: ast.expr, right: ast.expr, scope: Scope) -> str:
    """Use C's own `%` in a comparison with zero, where it agrees with the language's."""
    match left, right:
        case ast.BinOp(op=ast.Mod(), left=size, right=ast.Constant(value=int() as by)), ast.Constant(value=0):
            code = _code(size, scope)
            return f"{code.at(PRODUCT)} % {by}" if by > 1 and code.wide else ""
    return ""


def _ordered(left: Code, symbol: str, right: Code) -> Code:
    if left.is_float or right.is_float:
        left, right = _double(left), _double(right)
    else:
        same = left.text == right.text
        possible = {
            *("<" if left.low < right.high and not same else ""),
            *("=" if left.low <= right.high and right.low <= left.high else ""),
            *(">" if left.high > right.low and not same else ""),
        }
        wanted = {"<", ">"} if symbol == "!=" else set(symbol)
        if possible <= wanted or not possible & wanted:
            return TRUE if possible <= wanted else FALSE
    return condition(f"{left.at(SUM)} {symbol} {right.at(SUM)}")


def _version(node: ast.expr, scope: Scope) -> str:
    if isinstance(node, ast.Name):
        return scope.spelling[node.id]
    assert isinstance(node, ast.Constant)
    version = Version.parse(str(node.value))
    return f"{scope.prefix.upper()}VERSION({version.major}, {version.minor}, {version.patch})"


def _same_text(left: ast.expr, symbol: str, right: ast.expr, scope: Scope) -> Code:
    """Compare strings. C has only categories and constants, so `a if c else b` is compared by branch."""
    equal, unequal = (TRUE, FALSE) if symbol == "==" else (FALSE, TRUE)
    match left, right:
        case ast.IfExp(test=test, body=body, orelse=orelse), _:
            yes, no = (_same_text(each, symbol, right, scope) for each in (body, orelse))
            return _choice(_code(test, scope), yes, no)
        case ast.Constant(value=first), ast.Constant(value=second):
            return equal if first == second else unequal
        case ast.Name(id=name), ast.Constant(value=str() as value):
            possible = scope.values.get(name)
            if possible is not None and (value not in possible or len(possible) == 1):
                return equal if value in possible else unequal
            other = scope.constant(name, value)
        case ast.Name(id=name), ast.Name(id=second):
            if name == second:
                return equal
            other = scope.spelling[second]
        case _:
            return _same_text(right, symbol, left, scope)
    if name in scope.strings:
        return condition(f"strcmp({scope.spelling[name]}, {other}) {symbol} 0")
    return condition(f"{scope.spelling[name]} {symbol} {other}")
