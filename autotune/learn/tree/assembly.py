"""Turning a finished tree into a table, with round thresholds and complete rankings."""

from dataclasses import dataclass, replace

import numpy as np

from autotune.learn.data.base_table import BaseTable
from autotune.learn.data.columns import Array
from autotune.learn.tree.bins import Test
from autotune.learn.tree.builder import Branch, TreeBuilder
from autotune.learn.tree.rankings import Ranking
from autotune.learn.tree.rounding import roundest
from autotune.learn.tree.runners_up import with_runners_up
from autotune.table import INCUMBENT, Leaf, Node, Split, SubsetSplit, Table
from autotune.table.model import expressions_besides_features

# The loss that a rounder threshold may add, in leaves.
_ROUNDING_PENALTY = 0.5


@dataclass(frozen=True, eq=False)
class Pins:
    """The builder's rows that pin thresholds, in pairs. Its first `measured` rows are measured problems."""

    pairs: Array
    measured: int


def assemble(
    base: BaseTable, builder: TreeBuilder, tree: Branch, overall: tuple[str, ...], pins: Pins
) -> Table:
    """Return the tree as a table. `overall` lists the variants that rankings may hold."""
    root = _Assembler(base, builder, overall, pins).node(tree, np.arange(len(builder.losses)))
    derived = {each.name: each.expr for each in builder.bins.features if each.derived}
    return with_tree(replace(base.table, features={**base.table.features, **derived}), root, overall)


def with_tree(table: Table, root: Node, overall: tuple[str, ...]) -> Table:
    """Return the table with this tree, and without the features that nothing reads."""
    table, features = replace(table, root=root, overall=overall), table.features
    read = {node.feature for node in table.nodes() if isinstance(node, Split)}
    for expr in expressions_besides_features(table):
        read |= expr.names
    for name in reversed(list(features)):
        if name in read:
            read |= features[name].names
    return replace(table, features={name: expr for name, expr in features.items() if name in read})


@dataclass(frozen=True)
class _Assembler:
    base: BaseTable
    builder: TreeBuilder
    overall: tuple[str, ...]
    pins: Pins

    def node(self, branch: Branch, rows: Array) -> Node:
        if branch.test is None:
            return self._leaf(branch.ranking, rows)
        bins, test, (yes, no) = self.builder.bins, branch.test, branch.children
        holds = bins.divide(test, rows)
        if holds.all() or not holds.any():
            return self.node(yes if holds.any() else no, rows)
        feature = bins.features[test.feature]
        is_category = test.feature in bins.categories
        seen = np.unique(bins.codes[test.feature][rows])
        # List the shorter side of a subset, and put the lower side of a threshold first.
        if 2 * test.holds[seen].sum() > len(seen) if is_category else not test.holds[0]:
            test, holds, yes, no = Test(test.feature, ~test.holds), ~holds, no, yes
        if not is_category:
            values = bins.values(feature, rows)
            extra = self.builder.row_losses(yes, rows) - self.builder.row_losses(no, rows)
            pinned = self._pinned(rows, values, extra, holds)
            threshold = self._threshold(values, extra, values[holds].max()) if pinned is None else pinned
            holds = values <= threshold
        first, second = self.node(yes, rows[holds]), self.node(no, rows[~holds])
        if first == second:
            return first
        if is_category:
            listed = bins.levels[test.feature][seen[test.holds[seen]]]
            return SubsetSplit(feature.name, tuple(listed.tolist()), first, second)
        return Split(feature.name, threshold, first, second)

    def _pinned(self, rows: Array, values: Array, extra: Array, holds: Array) -> int | float | None:
        """Return a threshold between two problems that pin it, unless the measurements would lose by it."""
        low, high = np.searchsorted(rows, self.pins.pairs[np.isin(self.pins.pairs, rows).all(axis=1)]).T
        low, high = np.where(values[low] < values[high], (low, high), (high, low))
        parted = (values[low] < values[high]) & (extra[low] < 0) & (extra[high] > 0)
        measured = np.flatnonzero(rows < self.pins.measured)
        costs = {
            value: extra[measured][values[measured] <= value].sum()
            for value in np.unique(values[low[parted]])
        }
        best = min(costs, key=costs.__getitem__, default=None)
        if (
            best is None
            or costs[best] > extra[measured][holds[measured]].sum() + self.builder.losses.tolerance
        ):
            return None
        return roundest(best.item(), values[measured][values[measured] > best].min().item())

    def _threshold(self, values: Array, extra: Array, current: float) -> int | float:
        """Return the roundest threshold that `current` can move to at almost no loss."""
        levels, codes = np.unique(values, return_inverse=True)
        cost = np.cumsum(np.bincount(codes, extra))[:-1]
        here = int(np.searchsorted(levels, current))
        costly = np.flatnonzero(cost > cost[here] + _ROUNDING_PENALTY * self.builder.leaf_penalty)
        low = costly[costly < here].max(initial=-1) + 1
        high = costly[costly > here].min(initial=len(cost))
        return roundest(levels[low].item(), levels[high].item())

    def _leaf(self, ranking: Ranking, rows: Array) -> Leaf:
        losses, table = self.builder.losses, self.base.table
        names = [*(each.name for each in table.variants), INCUMBENT]
        order = ranking.order.tolist()
        if not self.base.sparse:
            # Behind the entries that are ever chosen here come the incumbent and the rest, by their loss.
            patterns, sums = losses.sums(rows)
            members = losses.members[patterns]
            chosen = set(members[np.arange(len(patterns)), ranking.slots[patterns]].tolist())
            counts = np.repeat(np.bincount(losses.pattern[rows])[patterns], losses.width)
            total, count = (np.bincount(members.ravel(), each, len(names)) for each in (sums.ravel(), counts))
            mean = np.where(count > 0, total / np.maximum(count, 1), np.inf)
            rest = [names.index(name) for name in self.overall]
            order = [each for each in order if each in chosen]
            # After a search, scores often reach the next entries, so the incumbent too goes by its loss.
            order += [len(names) - 1] * (not self.base.searched)
            order += sorted([*rest, len(names) - 1], key=mean.__getitem__)
        kept = {*self.overall, *([] if table.incumbent is None else [INCUMBENT])}
        order = [each for each in dict.fromkeys(order) if names[each] in kept]
        if self.base.top_two:
            order = with_runners_up(losses, rows, order)
        return Leaf(tuple(names[each] for each in order))
