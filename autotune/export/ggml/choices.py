"""A table as nested conditions whose results say what runs, and what the existing rule would have run."""

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TypeAlias

from autotune.errors import AutotuneError
from autotune.export.decisions import Continuation, Decision, Known, compared, reads_version
from autotune.export.request import measured_bounds
from autotune.export.text import threshold_axis
from autotune.expr import Expr, Kind, check, fold, outcomes, parse
from autotune.table import INCUMBENT, Leaf, Node, Split, Table
from autotune.table.rule import ALWAYS, Rule, both, resolve

# Goes on from a variant that a ranking gave, and from whether the incumbent gave it.
_Found: TypeAlias = Callable[[str | None, bool, Known], Decision]


@dataclass(frozen=True)
class Choice:
    """A variant is None where it is not known."""

    variant: str | None
    existing: str | None
    # Whether the table leaves the choice to the existing rule.
    is_kept: bool


def features_of(table: Table) -> dict[str, Expr]:
    """Return each feature as an expression of the axes alone."""
    return {name: fold(parse(name), {**table.facts, **table.features}) for name in table.features}


def kinds_of(table: Table) -> dict[str, Kind]:
    kinds = table.input_kinds()
    return kinds | {name: check(each, kinds) for name, each in features_of(table).items()}


def with_named_cut(table: Table) -> Table:
    """Return a threshold table with each position of its cut as a named condition, or any other as it is."""
    along, kinds = threshold_axis(table), kinds_of(table)
    cuts = {(n.feature, n.threshold) for n in table.nodes() if isinstance(n, Split) and n.feature != along}
    if along is None or not 0 < len(cuts) <= 2:
        return table
    (feature, low), (other, high) = min(cuts), max(cuts)
    small, large = f"small_{feature}", f"large_{feature}"
    if feature != other or {small, large} & kinds.keys() or kinds[feature] == "bool":
        return table

    def renamed(node: Node) -> Node:
        if isinstance(node, Leaf):
            return node
        yes, no = renamed(node.yes), renamed(node.no)
        if isinstance(node, Split) and node.feature == feature:
            return Split(small, 0, no, yes) if node.threshold == low else Split(large, 0, yes, no)
        return replace(node, yes=yes, no=no)

    named = {small: compared(feature, ast.LtE(), low), large: compared(feature, ast.Gt(), high)}
    return replace(table, root=renamed(table.root), features={**table.features, **named})


def choices(table: Table, known: Known, possible: Mapping[str, Expr]) -> Decision:
    """Return the table's `Choice` for every problem. A variant is passed over where it is not `possible`.

    Where the incumbent's choice is barred, as after a failure, the next in the ranking replaces it.
    """
    rule = resolve(table)
    earlier = resolve(table.incumbent) if isinstance(table.incumbent, Table) else None
    if earlier is None:
        is_read = isinstance(rule.incumbent, Expr) and not reads_version(rule.incumbent)
    else:
        # An earlier table is written out only if this one bars something that it may choose.
        is_read = any(rule.requires[name] not in (ALWAYS, each) for name, each in earlier.requires.items())

    def found(variant: str | None, by_incumbent: bool, known: Known) -> Decision:
        def beside(existing: str | None, _: object, __: Known) -> Decision:
            if variant is None:
                return Choice(existing, existing, True)
            return Choice(variant, existing, by_incumbent and variant == existing)

        if is_read and earlier is not None:
            return _Walker({}, beside).table(earlier, partial(beside, None, False), known)
        if is_read and isinstance(rule.incumbent, Expr):
            return _named(rule.incumbent.tree, lambda name, k: beside(name, True, k), known)
        return beside(None, True, known)

    keep = partial(found, None, True)
    walker = _Walker(possible, found, None if is_read or table.incumbent is None else keep, True)
    return walker.table(rule, keep, known, unmeasured=keep if table.incumbent is None else None)


def with_stock_named(
    table: Table, decision: Decision, known: Known, possible: Mapping[str, Expr]
) -> Decision:
    """Return the choices with `stock`, where it is kept, as the variant that was measured to have its time.

    A rule can then be one comparison, where it would otherwise be exceptions to a rule that it cannot see.
    """
    try:
        matches = parse(str(table.provenance["stock_matches"]))
        outcomes(matches)
    except (KeyError, AutotuneError):
        return decision

    def named(choice: Choice, known: Known) -> Decision:
        def matched(name: str, known: Known) -> Decision:
            test = both(possible[name], requires.get(name, ALWAYS)) if name in possible else parse("False")
            return known.branch(test, lambda _: Choice(name, name, True), lambda _: choice)

        return _named(matches.tree, matched, known) if choice.is_kept else choice

    requires = resolve(table).requires
    return known.mapped(decision, named)


@dataclass(frozen=True)
class _Walker:
    """Follows a lookup without a problem. `incumbent`, if given, replaces the incumbent's own tests."""

    possible: Mapping[str, Expr]
    found: _Found
    incumbent: Continuation | None = None
    # Only the newest table's features are declared. Those of an earlier one are written out.
    names_features: bool = False

    def table(
        self, rule: Rule, otherwise: Continuation, known: Known, unmeasured: Continuation | None = None
    ) -> Decision:
        table = rule.table
        outside = unmeasured or partial(self._ranking, rule, (INCUMBENT, *table.overall), otherwise)
        inside: Continuation = partial(self._node, rule, table.root, otherwise)
        bounds = [(test.startswith("in"), parse(f"{axis} {test}")) for axis, test in measured_bounds(table)]
        root = getattr(table.root, "axis", None)
        # The root's own category is tested last, so that the two become one switch.
        listed = sorted(
            (test for is_list, test in bounds if is_list), key=lambda test: root not in test.names
        )
        in_range = reduce(both, (test for is_list, test in bounds if not is_list), ALWAYS)
        for test in (*listed, in_range):
            inside = partial(_either, test, inside, outside)
        return inside(known)

    def _node(self, rule: Rule, node: Node, otherwise: Continuation, known: Known) -> Decision:
        if isinstance(node, Leaf):
            return self._ranking(rule, tuple(dict.fromkeys((*node.ranking, INCUMBENT))), otherwise, known)
        if not isinstance(node, Split):
            test = compared(node.axis, ast.In(), node.values)
        elif (kind := kinds_of(rule.table).get(node.feature)) == "bool":
            test = parse(f"not {node.feature}" if 0 <= node.threshold < 1 else str(node.threshold >= 1))
        else:
            whole = kind == "int" and abs(node.threshold) < 2**53
            test = compared(node.feature, ast.LtE(), math.floor(node.threshold) if whole else node.threshold)
        facts = {**rule.table.facts, **({} if self.names_features else rule.table.features)}
        yes, no = (partial(self._node, rule, each, otherwise) for each in (node.yes, node.no))
        return known.branch(fold(test, facts), yes, no)

    def _ranking(
        self, rule: Rule, entries: Sequence[str | None], otherwise: Continuation, known: Known
    ) -> Decision:
        if not entries:
            return otherwise(known)
        rest = partial(self._ranking, rule, entries[1:], otherwise)

        def attempt(name: str, known: Known, by_incumbent: bool = True) -> Decision:
            test = rule.requires[name]
            if not by_incumbent:
                test = both(both(test, rule.measured[name]), self.possible.get(name, ALWAYS))
            return known.branch(test, partial(self.found, name, by_incumbent), rest)

        if entries[0] is not INCUMBENT:
            return attempt(entries[0], known, by_incumbent=False)
        if self.incumbent is not None:
            return self.incumbent(known)
        if isinstance(rule.incumbent, Rule):
            inner = _Walker({}, lambda name, _, k: self.found(name, True, k))
            return inner.table(rule.incumbent, rest, known)
        return rest(known) if rule.incumbent is None else _named(rule.incumbent.tree, attempt, known)


def _either(test: Expr, yes: Continuation, no: Continuation, known: Known) -> Decision:
    return known.branch(test, yes, no)


def _named(node: ast.expr, then: Callable[[str, Known], Decision], known: Known) -> Decision:
    """Return the decision that goes on from each name that an incumbent's expression gives."""
    if isinstance(node, ast.IfExp):
        return known.branch(
            Expr.of(node.test), partial(_named, node.body, then), partial(_named, node.orelse, then)
        )
    assert isinstance(node, ast.Constant)
    return then(str(node.value), known)
