"""Nested conditions as C in ggml's manner: a `switch` on the type, and one comparison a case where that does.

A result is a C expression to return, or None to go on to the code that follows.
"""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from autotune.export.c.syntax import block, indent, mentioned, wrapped
from autotune.export.c.toolchain import versioned_condition
from autotune.export.decisions import (
    Decision,
    If,
    Known,
    as_bound,
    as_subset,
    compared,
    is_tighter,
    names_read,
    reads_version,
    results,
    tests,
)
from autotune.expr import Expr
from autotune.expr.to_c import ATOM, OR, Scope, to_c

# Tests, each with whether it holds.
_Outcomes: TypeAlias = list[tuple[Expr, bool]]
# Tests are joined into one condition up to this many.
_MOST_JOINED = 5
# A switch with more cases than this has each `return` beside its label, as ggml's longer tables do.
_MOST_ROOMY_CASES = 8


@dataclass(frozen=True)
class Writer:
    """`features` are those still to be declared. Each is declared just above the tests that read it."""

    scope: Scope
    features: Mapping[str, Expr]
    # Whether a feature may be a plain product of sizes, though the scope's bounds do not rule out overflow.
    may_overflow: bool = False

    def statements(self, decision: Decision, known: Known) -> list[str]:
        if not isinstance(decision, If):
            return [] if decision is None else wrapped(f"return {decision};")
        arms = self._arms(decision, known)
        decision = decision if arms else _collapsed(decision)
        flat = _flattened(decision)
        shared = names_read(decision) if arms or flat else names_read(decision.yes) & names_read(decision.no)
        if arms and len(arms) == 2 and _is_guard(arms):
            shared = set()
        due = [name for name in self.features if name in shared | decision.test.names]
        rest = replace(self, features={name: e for name, e in self.features.items() if name not in due})
        if flat:
            body = [line for each in flat for line in rest._branch(each, known)]
        else:
            body = rest._switch(decision, arms, known) if arms else rest._branch(decision, known)
        # A test can turn out to be decided, and a compiler warns of a variable that nothing reads.
        due = [name for name in due if self.scope.spelling[name] in mentioned(body)]
        return [*(line for name in due for line in self._declaration(name, known)), *body]

    def _declaration(self, name: str, known: Known) -> list[str]:
        kind = {"int": "int64_t", "float": "double"}.get(known.kinds[name], "bool")
        feature = self.features[name]
        text = self._code(feature, known)
        if self.may_overflow:
            # Small bounds give plain operators. They would also decide a comparison, so that is added after.
            small, node = (
                replace(self.scope, bounds=dict.fromkeys(self.scope.bounds, (1, 1024))),
                feature.tree,
            )
            if _is_arithmetic(node):
                text = to_c(feature, small).text
            elif (
                isinstance(node, ast.Compare)
                and isinstance(node.ops[0], ast.LtE | ast.Gt)
                and _is_arithmetic(node.left)
            ):
                limit = self._code(Expr.of(node.comparators[0]), known)
                if limit.isdigit() and 0 < int(limit) < 2**31 and int(limit) % 2**20 == 0:
                    limit = f"{int(limit) >> 20}*1024*1024"
                sign = "<=" if isinstance(node.ops[0], ast.LtE) else ">"
                text = f"{to_c(Expr.of(node.left), small).text} {sign} {limit}"
        return wrapped(f"const {kind} {self.scope.spelling[name]} = {text};")

    def _code(self, expr: Expr, known: Known, holds: bool = True, level: int = 0) -> str:
        scope = replace(self.scope, bounds={**self.scope.bounds, **_within(self.scope.bounds, known.bounds)})
        if reads_version(expr):
            return (
                versioned_condition(expr, scope).at(level)
                if holds
                else f"!{versioned_condition(expr, scope).at(ATOM)}"
            )
        return to_c(expr if holds else Expr.of(_negated(expr.tree)), scope).at(level)

    def _branch(self, decision: If, known: Known) -> list[str]:
        test, yes, no = decision.test, decision.yes, decision.no
        if (yes, no) in (("true", "false"), ("false", "true")):
            return wrapped(f"return {self._code(test, known, yes == 'true')};")
        if isinstance(yes, str) and isinstance(no, str):
            return wrapped(f"return {self._code(test, known, level=OR)} ? {yes} : {no};")
        # A plain return is written first, then a side that always returns, so that little needs an `else`.
        yes_rank, no_rank = ((each is None, _goes_on(each), isinstance(each, If)) for each in (yes, no))
        holds = yes_rank <= no_rank
        first, second = (
            self.statements(yes if side else no, known.assuming(test, side)) for side in (holds, not holds)
        )
        head = f"if ({self._code(test, known, holds)})"
        if second and _goes_on(yes if holds else no):
            if second[0].startswith("if (") and second.index("}") == len(second) - 1:
                return [*block(head, first, f"}} else {second[0]}"), *second[1:]]
            return [*block(head, first, "} else {"), *indent(second), "}"]
        return [*block(head, first), *second]

    def _arms(self, top: If, known: Known) -> dict[Decision, frozenset[str] | None]:
        """Return the values that lead to each branch of a switch, or nothing if `if` serves better.

        The default comes last, with None if its values are not listed.
        """
        if not (subset := as_subset(top.test)) or subset[0] in self.scope.strings:
            return {}
        axis, arms, default = subset[0], dict[Decision, frozenset[str]](), list[Decision]()

        def gather(decision: Decision, values: frozenset[str] | None, gone: frozenset[str]) -> None:
            if isinstance(decision, If) and (own := as_subset(decision.test)) and own[0] == axis:
                gather(decision.yes, own[1] - gone if values is None else own[1] & values, gone)
                gather(decision.no, values and values - own[1], gone | own[1])
            elif values is None:
                default.append(decision)
            elif values:
                arms[decision] = arms.get(decision, frozenset()) | values

        gather(top, known.values.get(axis), frozenset())
        last = (
            default[0] if default else None if None in arms else max(arms, key=lambda each: len(arms[each]))
        )
        listed = {each: arms[each] for each in sorted(arms, key=lambda each: min(arms[each])) if each != last}
        return {**listed, last: None if default else arms[last]}

    def _switch(self, top: If, arms: Mapping[Decision, frozenset[str] | None], known: Known) -> list[str]:
        axis = min(top.test.names)

        def inside(values: frozenset[str] | None) -> Known:
            return known if values is None else replace(known, values={**known.values, axis: values})

        *cases, (last, others) = arms.items()
        if not cases:
            return self.statements(last, inside(others))
        head, labels = f"switch ({self.scope.spelling[axis]})", []
        for _, values in cases:
            labels.append([f"case {self.scope.constant(axis, each)}:" for each in sorted(values or ())])
        if len(cases) == 1 and len(labels[0]) <= 2:
            test = compared(axis, ast.In(), tuple(sorted(cases[0][1] or ())))
            return self._branch(If(test, cases[0][0], last), known)
        if len(cases) == 1 and _is_guard(arms):
            check = [*labels[0], "    break;", "default:", f"    return {last};"]
            return [*block(head, check), *self.statements(cases[0][0], inside(cases[0][1]))]
        lines, width = [], max(len(label) for each in labels for label in each)
        for each, (decision, values) in zip([*labels, ["default:"]], arms.items(), strict=True):
            body = [*self.statements(decision, inside(values)), *["break;"] * _goes_on(decision)]
            if len(body) == 1 and len(cases) > _MOST_ROOMY_CASES:
                lines += [*each[:-1], f"{each[-1]:{width}} {body[0]}"]
            else:
                lines += [*each, *indent(body)]
        return block(head, lines)


def _is_guard(arms: Mapping[Decision, frozenset[str] | None]) -> bool:
    """Return whether the switch only turns away the values that are not listed, ahead of a longer rule."""
    body, *_, last = arms
    return isinstance(last, str) and len(list(tests(body))) > _MOST_JOINED


def _is_arithmetic(node: ast.expr) -> bool:
    return isinstance(node, ast.Name | ast.Constant) or (
        isinstance(node, ast.BinOp) and _is_arithmetic(node.left) and _is_arithmetic(node.right)
    )


def _within(
    assumed: Mapping[str, tuple[int, int]], found: Mapping[str, tuple[int, int]]
) -> dict[str, tuple[int, int]]:
    pairs = {name: (assumed.get(name, each), each) for name, each in found.items()}
    narrow = {name: (max(a[0], b[0]), min(a[1], b[1])) for name, (a, b) in pairs.items()}
    return {name: each for name, each in narrow.items() if each[0] <= each[1]}


def _goes_on(decision: Decision) -> bool:
    return None in set(results(decision))


def _collapsed(decision: If) -> If:
    """Return a short decision between two results as one test."""
    found: Sequence[Expr] = list(tests(decision))
    outcomes = list(dict.fromkeys(results(decision)))
    is_long = any(reads_version(each) or len((as_subset(each) or ("", ()))[1]) > 2 for each in found)
    if len(outcomes) != 2 or len(found) > _MOST_JOINED or is_long:
        return decision
    outcomes.sort(key=lambda each: (each is None, each != "true"))
    return If(Expr.of(_leads_to(outcomes[0], decision)), *outcomes)


def _flattened(decision: If) -> list[If]:
    """Return exceptions to the code that follows as one `if` each, or nothing if nesting serves better."""
    if not _goes_on(decision) or any(reads_version(each) or as_subset(each) for each in tests(decision)):
        return []
    paths = list(_returning_paths(decision, []))
    if not all(0 < len(parts) <= _MOST_JOINED for parts, _ in paths):
        return []
    return [If(Expr.of(_all_of(parts)), result, None) for parts, result in paths]


def _returning_paths(decision: Decision, above: _Outcomes) -> Iterator[tuple[_Outcomes, Decision]]:
    """Yield each result with the outcomes that lead to it, given that the earlier results have returned."""
    if isinstance(decision, If):
        yield from _returning_paths(decision.yes, _narrowed(above, decision.test, True))
        failed = _narrowed(above, decision.test, False) if _goes_on(decision.yes) else above
        yield from _returning_paths(decision.no, failed)
    elif decision is not None:
        yield above, decision


def _narrowed(above: _Outcomes, test: Expr, holds: bool) -> _Outcomes:
    """Return the outcomes with one more, and without the bounds that it implies."""

    def is_implied(other: Expr, held: bool) -> bool:
        return held == holds and (is_tighter(test, other) if holds else is_tighter(other, test))

    return [*(each for each in above if not is_implied(*each)), (test, holds)]


def _all_of(outcomes: _Outcomes) -> ast.expr:
    parts = [test.tree if holds else _negated(test.tree) for test, holds in outcomes]
    return ast.BoolOp(ast.And(), parts) if len(parts) > 1 else parts[0]


def _leads_to(result: Decision, decision: Decision) -> ast.expr:
    if not isinstance(decision, If):
        return ast.Constant(decision == result)
    test, yes, no = decision.test.tree, _leads_to(result, decision.yes), _leads_to(result, decision.no)
    if isinstance(yes, ast.Constant) and isinstance(no, ast.Constant):
        return test if yes.value else _negated(test)
    if isinstance(yes, ast.Constant):
        return ast.BoolOp(ast.Or(), [test, no]) if yes.value else ast.BoolOp(ast.And(), [_negated(test), no])
    if isinstance(no, ast.Constant):
        return ast.BoolOp(ast.Or(), [_negated(test), yes]) if no.value else ast.BoolOp(ast.And(), [test, yes])
    for sign in (lambda node: node, _negated):
        first, second = as_bound(Expr.of(sign(yes))), as_bound(Expr.of(sign(no)))
        if first and second and first[0] == second[0]:
            limit = ast.IfExp(test, ast.Constant(first[1]), ast.Constant(second[1]))
            return sign(ast.Compare(ast.Name(first[0]), [ast.LtE()], [limit]))
    return ast.IfExp(test, yes, no)


def _negated(node: ast.expr) -> ast.expr:
    match node:
        case ast.UnaryOp(ast.Not(), operand):
            return operand
        case ast.BoolOp(op, parts):
            return ast.BoolOp(ast.Or() if isinstance(op, ast.And) else ast.And(), list(map(_negated, parts)))
        case ast.IfExp(test, yes, no):
            return ast.IfExp(test, _negated(yes), _negated(no))
    return ast.UnaryOp(ast.Not(), node)
