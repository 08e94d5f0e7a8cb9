"""`autotune.table.Lookup` for many problems at once. A choice is an index into a list of variant names."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from autotune.expr import TOOLCHAIN, Expr, fold, fold_versions, outcomes, parse
from autotune.learn.data.columns import Array, Columns, evaluate_columns, length
from autotune.table import INCUMBENT, Leaf, Node, Split, Table
from autotune.table.rule import ALWAYS, Rule, both, resolve

NO_CHOICE = -1


def at(matrix: Array, chosen: Array) -> Array:
    """Return each row's entry in its chosen column, or NaN where there is none."""
    known = (chosen != NO_CHOICE) & (chosen < matrix.shape[1])
    return np.where(known, matrix[np.arange(len(chosen)), np.where(known, chosen, 0)], np.nan)


def nameable(rule: Expr | Table | None) -> list[str]:
    """Return every variant that a table or an incumbent can give."""
    if isinstance(rule, Table):
        return list(dict.fromkeys([*(each.name for each in rule.variants), *nameable(rule.incumbent)]))
    return [] if rule is None else sorted(outcomes(rule))


def unmeasured(table: Table, problems: Columns, *, sizes: bool = True) -> Array:
    """Return a mask of the problems with a category, or with `sizes` a size, that was not fitted."""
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
        """Return the incumbent's choice for each problem."""
        return self._incumbent(self._rule)

    def named_by_incumbent(self) -> Array:
        """Return what the incumbent would choose on its own, even where the table bars that variant."""
        earlier = self._rule.table.incumbent
        if isinstance(earlier, Table):
            return Chooser(earlier, self._problems, self._names).choices()
        return self._incumbent(replace(self._rule, requires={}))

    def admissible(self) -> Array:
        """Return a mask, problems by names, of the variants that a ranking may give."""
        return self._admissible(self._rule, ranked=True)

    def _admissible(self, rule: Rule, *, ranked: bool) -> Array:
        allowed = np.ones((length(self._problems), len(self._names)), dtype=bool)
        for slot, name in enumerate(self._names):
            condition = both(
                rule.requires.get(name, ALWAYS), rule.measured.get(name, ALWAYS) if ranked else ALWAYS
            )
            if condition != ALWAYS:
                allowed[:, slot] = evaluate_columns(
                    fold_versions(condition, {}, self._versions), self._problems
                )
        return allowed if self._available is None else allowed & self._available

    def _choices(self, rule: Rule) -> Array:
        allowed, incumbent = self._admissible(rule, ranked=True), self._incumbent(rule)
        slots = {name: slot for slot, name in enumerate(self._names)}
        chosen = np.full(len(allowed), NO_CHOICE)
        table = rule.table
        falls_back = np.flatnonzero(unmeasured(table, self._problems, sizes=table.outside == "incumbent"))
        leaves = [
            (node.ranking, rows) for node, rows, _ in descend(table, self._problems) if isinstance(node, Leaf)
        ]
        for ranking, rows in [((INCUMBENT, *table.overall), falls_back), *leaves]:
            for name in (*ranking, INCUMBENT):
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


def feature_values(table: Table, name: str, problems: Columns) -> Array:
    """Return the value of one of the table's axes or features for each problem."""
    return evaluate_columns(fold(parse(name), {**table.facts, **table.features}), problems)


def descend(table: Table, problems: Columns) -> Iterator[tuple[Node, Array, Node | None]]:
    """Yield each node, level by level, with the rows that reach it and its parent."""
    tested = {node.feature for node in table.nodes() if isinstance(node, Split)}
    values = {name: feature_values(table, name, problems) for name in tested}
    inside = ~unmeasured(table, problems, sizes=table.outside == "incumbent")
    pending: list[tuple[Node, Array, Node | None]] = [(table.root, np.flatnonzero(inside), None)]
    for node, rows, parent in pending:
        yield node, rows, parent
        if isinstance(node, Leaf):
            continue
        if isinstance(node, Split):
            yes = values[node.feature][rows] <= node.threshold
        else:
            yes = np.isin(problems[node.axis][rows], node.values)
        pending += [(node.yes, rows[yes], node), (node.no, rows[~yes], node)]
