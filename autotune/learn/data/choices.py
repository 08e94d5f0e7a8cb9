"""`autotune.table.Lookup` for many problems at once. A choice is an index into a list of variant names."""

from collections.abc import Iterator, Sequence

import numpy as np

from autotune.expr import TOOLCHAIN, Expr, fold, outcomes, parse, settle
from autotune.learn.data.columns import Array, Columns, evaluate_columns, length
from autotune.table import INCUMBENT, Leaf, Split, Table
from autotune.table.rule import ALWAYS, Rule, both, resolve

NO_CHOICE = -1


def nameable(rule: Expr | Table | None) -> list[str]:
    """Every variant that a table or an incumbent can return."""
    if isinstance(rule, Table):
        return list(dict.fromkeys([*(each.name for each in rule.variants), *nameable(rule.incumbent)]))
    return [] if rule is None else sorted(outcomes(rule))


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


class Chooser:
    """A table bound to some problems. `available`, problems by `names`, limits the cells it may choose."""

    def __init__(
        self, table: Table, problems: Columns, names: Sequence[str], available: Array | None = None
    ) -> None:
        self._rule, self._problems, self._names, self._available = resolve(table), problems, names, available
        self._versions = {name: tool.version for name, tool in self._rule.toolchain.items()}

    def choices(self) -> Array:
        return self._choices(self._rule)

    def incumbent(self) -> Array:
        """What the table's incumbent gives for each problem."""
        return self._incumbent(self._rule)

    def admissible(self) -> Array:
        """Problems by names: whether a ranking may return the variant."""
        return self._admissible(self._rule, ranked=True)

    def _admissible(self, rule: Rule, *, ranked: bool) -> Array:
        allowed = np.ones((length(self._problems), len(self._names)), dtype=bool)
        for slot, name in enumerate(self._names):
            condition = both(
                rule.requires.get(name, ALWAYS), rule.measured.get(name, ALWAYS) if ranked else ALWAYS
            )
            if condition != ALWAYS:
                allowed[:, slot] = evaluate_columns(settle(condition, {}, self._versions), self._problems)
        return allowed if self._available is None else allowed & self._available

    def _choices(self, rule: Rule) -> Array:
        allowed, incumbent = self._admissible(rule, ranked=True), self._incumbent(rule)
        slots = {name: slot for slot, name in enumerate(self._names)}
        chosen = np.full(len(allowed), NO_CHOICE)
        for leaf, rows in _leaves(rule.table, self._problems):
            for name in (*leaf.ranking, INCUMBENT):
                if not len(rows):
                    break
                if name is INCUMBENT:
                    chosen[rows] = incumbent[rows]
                elif name in slots:
                    chosen[rows[allowed[rows, slots[name]]]] = slots[name]
                rows = rows[chosen[rows] == NO_CHOICE]
        return chosen

    def _incumbent(self, rule: Rule) -> Array:
        if isinstance(rule.incumbent, Rule):
            return self._choices(rule.incumbent)
        chosen = np.full(length(self._problems), NO_CHOICE)
        versions = {TOOLCHAIN + name: each for name, each in self._versions.items() if each is not None}
        # A rule that depends on an unknown version gives no answer.
        if rule.incumbent and (expr := fold(rule.incumbent, versions)).names <= self._problems.keys():
            named, allowed = evaluate_columns(expr, self._problems), self._admissible(rule, ranked=False)
            for slot, name in enumerate(self._names):
                chosen[(named == name) & allowed[:, slot]] = slot
        return chosen


def _leaves(table: Table, problems: Columns) -> Iterator[tuple[Leaf, Array]]:
    falls_back = unmeasured(table, problems, sizes=table.outside == "incumbent")
    yield Leaf((INCUMBENT, *table.overall)), np.flatnonzero(falls_back)
    features = {
        name: evaluate_columns(fold(parse(name), {**table.facts, **table.features}), problems)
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
