"""`autotune.table.Lookup` for many problems at once. A choice is an index into a list of variant names."""

from collections.abc import Iterator, Sequence

import numpy as np

from autotune.expr import TOOLCHAIN, Expr, Value, fold, outcomes, parse, settle
from autotune.learn.columns import Array, Columns, evaluate_columns, length
from autotune.table import INCUMBENT, Leaf, Split, Table

NO_CHOICE = -1


def nameable(rule: Expr | Table | None) -> list[str]:
    """Every variant that a table or an incumbent can return."""
    if isinstance(rule, Table):
        return list(dict.fromkeys([*(each.name for each in rule.variants), *nameable(rule.incumbent)]))
    return [] if rule is None else sorted(outcomes(rule))


def holds(table: Table, condition: Expr | None, problems: Columns) -> Array:
    """Where a condition holds on the table's arch and toolchain."""
    versions = {name: tool.version for name, tool in table.toolchain.items()}
    return evaluate_columns(settle(condition or parse("True"), _known(table), versions), problems)


def admissible(table: Table, problems: Columns, names: Sequence[str], *, as_incumbent: bool = False) -> Array:
    """Problems by variants: whether a ranking, or else the incumbent, may return the variant."""
    allowed = np.ones((length(problems), len(names)), dtype=bool)
    for variant in table.variants:
        if variant.name in names:
            for condition in filter(None, (variant.requires, None if as_incumbent else variant.measured)):
                allowed[:, names.index(variant.name)] &= holds(table, condition, problems)
    return allowed


def unmeasured(table: Table, problems: Columns, *, sizes: bool = True) -> Array:
    """Which problems have a category value, or also a size, outside what the table was fitted on."""
    outside = np.zeros(length(problems), dtype=bool)
    for axis in table.axes:
        if axis.values is not None:
            outside |= ~np.isin(problems[axis.name], axis.values)
        if sizes and axis.low is not None:
            outside |= problems[axis.name] < axis.low
        if sizes and axis.high is not None:
            outside |= problems[axis.name] > axis.high
    return outside


def choose(table: Table, problems: Columns, names: Sequence[str], available: Array | None = None) -> Array:
    """The table's choice for each problem, among the cells that are `available` (by default all)."""
    allowed = admissible(table, problems, names)
    if available is not None:
        allowed &= available
    incumbent = choose_incumbent(table, problems, names, available)
    slots = {name: slot for slot, name in enumerate(names)}
    chosen = np.full(length(problems), NO_CHOICE)
    for leaf, rows in _leaves(table, problems):
        for name in (*leaf.ranking, INCUMBENT):
            if not len(rows):
                break
            if name is INCUMBENT:
                chosen[rows] = incumbent[rows]
            elif name in slots:
                chosen[rows[allowed[rows, slots[name]]]] = slots[name]
            rows = rows[chosen[rows] == NO_CHOICE]
    return chosen


def choose_incumbent(
    table: Table, problems: Columns, names: Sequence[str], available: Array | None = None
) -> Array:
    """What the table's incumbent gives for each problem."""
    chosen = np.full(length(problems), NO_CHOICE)
    if table.incumbent is None:
        return chosen
    allowed = admissible(table, problems, names, as_incumbent=True)
    if available is not None:
        allowed &= available
    if isinstance(table.incumbent, Table):
        return choose(table.incumbent, problems, names, allowed)
    versions = {TOOLCHAIN + name: tool.version for name, tool in table.toolchain.items() if tool.version}
    rule = fold(table.incumbent, {**_known(table), **versions})
    # A rule that depends on an unknown version gives no answer.
    if rule.names <= problems.keys():
        named = evaluate_columns(rule, problems)
        for slot, name in enumerate(names):
            chosen[(named == name) & allowed[:, slot]] = slot
    return chosen


def _known(table: Table) -> dict[str, Value | Expr]:
    return {**table.facts, **table.features}


def _leaves(table: Table, problems: Columns) -> Iterator[tuple[Leaf, Array]]:
    falls_back = unmeasured(table, problems, sizes=table.outside == "incumbent")
    yield Leaf((INCUMBENT, *table.overall)), np.flatnonzero(falls_back)
    features = {
        name: evaluate_columns(fold(parse(name), _known(table)), problems)
        for name in {node.feature for node in table.nodes() if isinstance(node, Split)}
    }
    pending = [(table.root, np.flatnonzero(~falls_back))]
    while pending:
        node, rows = pending.pop()
        if isinstance(node, Leaf):
            yield node, rows
            continue
        if isinstance(node, Split):
            yes = features[node.feature][rows] <= node.threshold
        else:
            yes = np.isin(problems[node.axis][rows], node.values)
        pending += [(node.yes, rows[yes]), (node.no, rows[~yes])]
