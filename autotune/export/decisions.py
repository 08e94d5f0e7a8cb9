"""Nested conditions, built so that no test is already decided and no two neighbouring branches are equal."""

import ast
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from autotune.expr import INT_MAX, INT_MIN, TOOLCHAIN, Expr, Kind, fold


@dataclass(frozen=True)
class If:
    test: Expr
    yes: "Decision"
    no: "Decision"


# Anything that is not an `If` is a result.
Decision: TypeAlias = If | Hashable


def results(decision: Decision) -> Iterator[Any]:
    if isinstance(decision, If):
        yield from results(decision.yes)
        yield from results(decision.no)
    else:
        yield decision


def tests(decision: Decision) -> Iterator[Expr]:
    if isinstance(decision, If):
        yield decision.test
        yield from tests(decision.yes)
        yield from tests(decision.no)


def names_read(decision: Decision) -> set[str]:
    return {name for test in tests(decision) for name in test.names}


def compared(name: str, op: ast.cmpop, value: Any) -> Expr:
    return Expr.of(ast.Compare(ast.Name(name), [op], [ast.Constant(value)]))


def reads_version(test: Expr) -> bool:
    """Return whether the test reads a version. It is then false as a whole if that is unknown."""
    return any(name.startswith(TOOLCHAIN) for name in test.names)


def as_bound(test: Expr) -> tuple[str, int] | None:
    """Return the name and the limit of a test such as `n <= 8`."""
    match test.tree:
        case ast.Compare(ast.Name(name), [ast.LtE()], [ast.Constant(int() as limit)]):
            return name, limit
    return None


def as_subset(test: Expr) -> tuple[str, frozenset[str]] | None:
    """Return the category and the values of a test such as `type in ("q4_0",)`."""
    match test.tree:
        case ast.Compare(ast.Name(name), [ast.In()], [ast.Constant() as listed]):
            values: Any = listed.value
            if all(isinstance(each, str) for each in values) and not reads_version(test):
                return name, frozenset(map(str, values))
    return None


@dataclass(frozen=True)
class Known:
    """What the tests above some point have established."""

    kinds: Mapping[str, Kind]
    bounds: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    values: Mapping[str, frozenset[str]] = field(default_factory=dict)
    outcomes: Mapping[Expr, bool] = field(default_factory=dict)

    def branch(self, test: Expr, yes: "Continuation", no: "Continuation") -> Decision:
        """Return the decision that goes on with `yes` or `no`. A side that cannot be reached is not built."""
        test, holds = self._plain(test if reads_version(test) else fold(Expr.of(self._rest(test.tree)), {}))
        yes, no = (yes, no) if holds else (no, yes)
        if (outcome := self._outcome(test)) is not None:
            return (yes if outcome else no)(self)
        if (subset := as_subset(test)) and subset[0] in self.values:
            test = compared(subset[0], ast.In(), tuple(sorted(subset[1] & self.values[subset[0]])))
        return _joined(test, yes(self.assuming(test, True)), no(self.assuming(test, False)))

    def mapped(self, decision: Decision, then: Callable[[Any, "Known"], Decision]) -> Decision:
        """Return the decision with each result replaced by what `then` makes of it."""
        if not isinstance(decision, If):
            return then(decision, self)
        return self.branch(
            decision.test, lambda k: k.mapped(decision.yes, then), lambda k: k.mapped(decision.no, then)
        )

    def assuming(self, test: Expr, holds: bool) -> "Known":
        if not reads_version(test):
            test, same = self._plain(test)
            holds = holds == same
        known, node = replace(self, outcomes={**self.outcomes, test: holds}), test.tree
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And) == holds and not reads_version(test):
            for part in node.values:
                known = known.assuming(Expr.of(part), holds)
        elif (bound := as_bound(test)) and self.kinds.get(bound[0]) == "int":
            (name, limit), (low, high) = bound, self.bounds.get(bound[0], (INT_MIN, INT_MAX))
            narrow = (low, min(high, limit)) if holds else (max(low, limit + 1), high)
            known = replace(known, bounds={**self.bounds, name: narrow})
        elif (subset := as_subset(test)) and (holds or subset[0] in self.values):
            before = self.values.get(subset[0], subset[1])
            after = before & subset[1] if holds else before - subset[1]
            known = replace(known, values={**self.values, subset[0]: after})
        return known

    def _plain(self, test: Expr) -> tuple[Expr, bool]:
        """Return the test as `as_bound` or `as_subset` would read it, and False if that negates it."""
        match None if reads_version(test) else test.tree:
            case ast.UnaryOp(ast.Not(), operand):
                inner, holds = self._plain(Expr.of(operand))
                return inner, not holds
            case ast.Compare(ast.Name(name), [op], [ast.Constant(value)]):
                kind = self.kinds.get(name)
                if kind == "str":
                    values = value if isinstance(value, tuple) else (value,)
                    return compared(name, ast.In(), values), isinstance(op, ast.Eq | ast.In)
                if kind == "int" and type(value) is int and value > INT_MIN:
                    if isinstance(op, ast.Lt | ast.GtE):
                        return compared(name, ast.LtE(), value - 1), isinstance(op, ast.Lt)
                    if isinstance(op, ast.Gt):
                        return compared(name, ast.LtE(), value), False
        return test, True

    def _outcome(self, test: Expr) -> bool | None:
        if isinstance(test.tree, ast.Constant):
            return bool(test.tree.value)
        if (bound := as_bound(test)) and bound[0] in self.bounds:
            low, high = self.bounds[bound[0]]
            return True if high <= bound[1] else False if low > bound[1] else None
        if (subset := as_subset(test)) and subset[0] in self.values:
            possible = self.values[subset[0]]
            return True if possible <= subset[1] else False if possible.isdisjoint(subset[1]) else None
        return self.outcomes.get(test)

    def _rest(self, node: ast.expr) -> ast.expr:
        """Return the condition with a constant for each part that is decided."""
        test, holds = self._plain(Expr.of(node))
        if (outcome := self._outcome(test)) is not None:
            return ast.Constant(outcome == holds)
        if isinstance(node, ast.BoolOp):
            return ast.BoolOp(node.op, [self._rest(each) for each in node.values])
        if isinstance(node, ast.UnaryOp):
            return ast.UnaryOp(node.op, self._rest(node.operand))
        return node


Continuation: TypeAlias = Callable[[Known], Decision]


def _joined(test: Expr, yes: Decision, no: Decision) -> Decision:
    """Return the branch, with bounds on one name as a rising chain that has no equal neighbours."""
    if yes == no:
        return yes
    if isinstance(yes, If) and is_tighter(yes.test, test):
        return _joined(yes.test, yes.yes, _joined(test, yes.no, no))
    if isinstance(no, If) and is_tighter(test, no.test) and no.yes == yes:
        return no
    return If(test, yes, no)


def is_tighter(first: Expr, second: Expr) -> bool:
    """Return whether both are bounds on one name, and the first implies the second."""
    ours, theirs = as_bound(first), as_bound(second)
    return bool(ours and theirs and ours[0] == theirs[0] and ours[1] <= theirs[1])
