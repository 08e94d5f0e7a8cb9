"""From a finished tree to a table: round thresholds, whole rankings, and only the features that are read."""

from dataclasses import dataclass, replace

import numpy as np

from autotune.expr import Expr
from autotune.learn.data.columns import Array
from autotune.learn.data.draft import Draft
from autotune.learn.tree.bins import Test
from autotune.learn.tree.builder import Branch, Editor
from autotune.learn.tree.rankings import Ranking
from autotune.learn.tree.rounding import roundest
from autotune.learn.tree.runners_up import with_runners_up
from autotune.table import INCUMBENT, Leaf, Node, Split, SubsetSplit, Table

# The loss that a rounder threshold may add, in leaves.
_ROUNDING_PRICE = 0.5


def assemble(draft: Draft, editor: Editor, tree: Branch, overall: tuple[str, ...]) -> Table:
    """`overall` lists the variants that rankings may hold."""
    root = _Assembler(draft, editor, overall).node(tree, np.arange(len(editor.losses)))
    table = replace(draft.table, root=root, overall=overall)
    features = {**table.features, **{each.name: each.expr for each in editor.grid.features if each.derived}}
    read = {node.feature for node in table.nodes() if isinstance(node, Split)}
    for expr in (table.incumbent, *(c for each in table.variants for c in (each.requires, each.measured))):
        if isinstance(expr, Expr):
            read |= expr.names
    for name in reversed(features):
        if name in read:
            read |= features[name].names
    return replace(table, features={name: expr for name, expr in features.items() if name in read})


@dataclass(frozen=True)
class _Assembler:
    draft: Draft
    editor: Editor
    overall: tuple[str, ...]

    def node(self, branch: Branch, rows: Array) -> Node:
        if branch.test is None:
            return self._leaf(branch.ranking, rows)
        grid, test, (yes, no) = self.editor.grid, branch.test, branch.children
        holds = grid.divide(test, rows)
        if holds.all() or not holds.any():
            return self.node(yes if holds.any() else no, rows)
        feature = grid.features[test.feature]
        is_category = test.feature in grid.categories
        seen = np.unique(grid.codes[test.feature][rows])
        # List the shorter side of a subset, and put the lower side of a threshold first.
        if 2 * test.holds[seen].sum() > len(seen) if is_category else not test.holds[0]:
            test, holds, yes, no = Test(test.feature, ~test.holds), ~holds, no, yes
        if not is_category:
            values = grid.values(feature)[rows]
            extra = self.editor.row_losses(yes, rows) - self.editor.row_losses(no, rows)
            threshold = self._threshold(values, extra, values[holds].max())
            holds = values <= threshold
        first, second = self.node(yes, rows[holds]), self.node(no, rows[~holds])
        if first == second:
            return first
        if is_category:
            listed = grid.levels[test.feature][seen[test.holds[seen]]]
            return SubsetSplit(feature.name, tuple(listed.tolist()), first, second)
        return Split(feature.name, threshold, first, second)

    def _threshold(self, values: Array, extra: Array, current: float) -> int | float:
        """The roundest threshold that `current` can slide to at next to no loss."""
        levels, codes = np.unique(values, return_inverse=True)
        cost = np.cumsum(np.bincount(codes, extra))[:-1]
        here = int(np.searchsorted(levels, current))
        dear = np.flatnonzero(cost > cost[here] + _ROUNDING_PRICE * self.editor.leaf_price)
        low = dear[dear < here].max(initial=-1) + 1
        high = dear[dear > here].min(initial=len(cost))
        return roundest(levels[low].item(), levels[high].item())

    def _leaf(self, ranking: Ranking, rows: Array) -> Leaf:
        losses, table = self.editor.losses, self.draft.table
        names = [*(each.name for each in table.variants), INCUMBENT]
        order = ranking.order.tolist()
        if not self.draft.patchy:
            # Behind the entries that are ever chosen here come the incumbent and the rest, by their loss.
            patterns, sums = losses.sums(rows)
            members = losses.members[patterns]
            chosen = set(members[np.arange(len(patterns)), ranking.slots[patterns]].tolist())
            counts = np.repeat(np.bincount(losses.pattern[rows])[patterns], losses.width)
            total, count = (np.bincount(members.ravel(), each, len(names)) for each in (sums.ravel(), counts))
            mean = np.where(count > 0, total / np.maximum(count, 1), np.inf)
            rest = [names.index(name) for name in self.overall]
            order = [each for each in order if each in chosen]
            order += [len(names) - 1, *sorted(rest, key=mean.__getitem__)]
        kept = {*self.overall, *([] if table.incumbent is None else [INCUMBENT])}
        order = [each for each in dict.fromkeys(order) if names[each] in kept]
        if self.draft.top_two:
            order = with_runners_up(losses, rows, order)
        return Leaf(tuple(names[each] for each in order))
