"""Finding the test for one node."""

from dataclasses import dataclass

import numpy as np

from autotune.learn.data.columns import Array
from autotune.learn.tree.bins import Grid, Test
from autotune.learn.tree.rankings import Losses, Ranking

_MOST_MOVES = 32
# Tests are proposed from a sample of a large node, and then judged on all of it.
_MOST_ROWS = 12_000
_CATEGORY_ORDERS = 2


@dataclass(frozen=True, eq=False)
class Moves:
    """The most promising ways to change a ranking's choice: "where it gives b, give a instead"."""

    rows: Array
    # Rows by moves, twice over: the change in loss, then its magnitude.
    amounts: Array
    # Moves are grouped by b. Each group starts at one of these columns.
    groups: Array
    # The columns, largest possible saving first.
    promise: Array

    def contrast(self, side: Array, total: Array) -> Array:
        """How well a split sorts gains from losses, in the manner of Gini impurity.

        Unlike `saving`, it sees a step towards a region that takes several tests to cut out.
        """
        count = len(self.promise)

        def purity(sums: Array) -> Array:
            return (sums[..., :count] ** 2 / (np.abs(sums[..., count:]) + 1e-6 * total[count:])).sum(axis=-1)

        return (purity(side) + purity(total - side) - purity(total)) / 4

    def saving(self, side: Array, total: Array) -> Array:
        """The loss saved if each side of a split makes its best move for every b."""
        count = len(self.promise)

        def best(sums: Array) -> Array:
            return np.minimum(np.minimum.reduceat(sums, self.groups, axis=1), 0).sum(axis=1)

        return -best(side[:, :count]) - best(total[:count] - side[:, :count])


def moves_from(losses: Losses, ranking: Ranking, rows: Array) -> Moves | None:
    """None if the ranking is already the best on every row."""
    rows = rows[:: -(-len(rows) // _MOST_ROWS)]
    pattern, size = losses.pattern.take(rows), losses.entries + 1
    members = losses.members.take(pattern, axis=0)
    change = losses.loss.take(rows, axis=0) - losses.of(ranking, rows)[:, None]
    change[members == losses.entries] = 0
    chosen = losses.members[pattern, ranking.slots.take(pattern)]
    move = members + size * chosen[:, None]
    possible = np.bincount(move.ravel(), np.minimum(change, 0).ravel(), size * size)
    kept = np.flatnonzero(possible < -losses.tolerance)
    if not len(kept):
        return None
    kept = np.sort(kept[np.argsort(possible[kept], kind="stable")[:_MOST_MOVES]])
    column = np.full(size * size, len(kept))
    column[kept] = np.arange(len(kept))
    changes = np.zeros((len(rows), len(kept) + 1), dtype=np.float32)
    np.put_along_axis(changes, column[move], change, axis=1)
    # A move that would pay on the whole node is blocked by the rows that a takes over on its way up to b.
    # Those rows then belong to the move, so that a split can part them from the rest.
    if len(blocked := np.flatnonzero(changes[:, :-1].sum(axis=0) < -losses.tolerance)):
        place = losses.positions(ranking.order)
        for each in blocked:
            b, a = divmod(kept[each], size)
            overtaken, slots = np.nonzero((members == a) & (place[chosen] > place[b])[:, None])
            changes[overtaken, each] = change[overtaken, slots]
    return Moves(
        rows=rows,
        amounts=np.hstack([changes[:, :-1], np.abs(changes[:, :-1])]),
        groups=np.flatnonzero(np.diff(kept // size, prepend=-1)),
        promise=np.argsort(possible[kept], kind="stable"),
    )


def contrast_by_feature(grid: Grid, moves: Moves) -> Array:
    """The contrast of each numeric feature's best threshold."""
    below = grid.below(grid.histogram(moves.rows, moves.amounts))
    contrast = moves.contrast(below, below[grid.starts[1] - 1])
    return np.maximum.reduceat(np.where(grid.cuts, contrast, 0), grid.starts[:-1])


def propose_tests(grid: Grid, moves: Moves, favour: Array) -> list[tuple[Test, float]]:
    """The best tests by contrast and by saving, with their contrasts. `favour` scales each feature."""
    histogram = grid.histogram(moves.rows, moves.amounts)
    below = grid.below(histogram)
    total, count = below[grid.starts[1] - 1], len(moves.promise)
    cuts = np.flatnonzero(grid.cuts & histogram[:, count:].any(axis=1))
    sides, owners = [below[cuts]], [grid.owner[cuts]]
    subsets: list[tuple[int, Array]] = []
    for feature in grid.categories:
        sums = histogram[grid.span(feature)]
        seen = np.flatnonzero(sums[:, count:].any(axis=1))
        # For one move, the best subset is a run of the categories in order of that move's gain.
        for move in moves.promise[:_CATEGORY_ORDERS]:
            order = seen[np.argsort(sums[seen, move] / (sums[seen, count + move] + 1e-30), kind="stable")]
            sides.append(np.cumsum(sums[order[:-1]], axis=0))
            owners.append(np.full(len(order) - 1, feature))
            subsets += [(feature, order[:end]) for end in range(1, len(order))]
    side, scale = np.concatenate(sides), favour[np.concatenate(owners)]
    if not len(side):
        return []

    def test(index: int) -> Test:
        if index < len(cuts):
            return grid.up_to(cuts[index])
        feature, values = subsets[index - len(cuts)]
        holds = np.zeros(len(grid.levels[feature]), dtype=bool)
        holds[values] = True
        return Test(feature, holds)

    contrast = moves.contrast(side, total)
    best = [(contrast * scale).argmax(), ((moves.saving(side, total) + 1e-3 * contrast) * scale).argmax()]
    return [(test(int(index)), float(contrast[index])) for index in dict.fromkeys(best) if scale[index] > 0]


def best_test(grid: Grid, rows: Array, extra: Array, prices: Array) -> tuple[Test, float] | None:
    """The test with the least `extra` loss over the rows where it holds, plus its feature's price."""
    histogram = grid.histogram(rows, extra)
    below = grid.below(histogram)
    price = np.where(grid.cuts, prices[grid.owner], np.inf)
    # The sides may also swap, so each threshold is tried both ways round.
    costs = np.concatenate([below + price, extra.sum() - below + price])
    swapped, last_bin = divmod(int(costs.argmin()), len(below))
    test, cost = grid.up_to(last_bin), float(costs.min())
    if swapped:
        test = Test(test.feature, ~test.holds)
    for feature in grid.categories:
        sums = histogram[grid.span(feature)]
        if (own := float(sums[sums < 0].sum() + prices[feature])) < cost:
            test, cost = Test(feature, sums < 0), own
    return (test, cost) if np.isfinite(cost) else None
