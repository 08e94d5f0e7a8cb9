"""Finding the test for one node."""

from dataclasses import dataclass

import numpy as np

from autotune.learn.data.columns import Array
from autotune.learn.tree.bins import Bins, Test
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
    priority: Array

    def contrast(self, side: Array, total: Array) -> Array:
        """Return how well a split separates gains from losses, in the manner of Gini impurity.

        Unlike `saving`, it sees a step towards a region that takes several tests to cut out.
        """
        count = len(self.priority)

        def purity(sums: Array) -> Array:
            return (sums[..., :count] ** 2 / (np.abs(sums[..., count:]) + 1e-6 * total[count:])).sum(axis=-1)

        return (purity(side) + purity(total - side) - purity(total)) / 4

    def saving(self, side: Array, total: Array) -> Array:
        """Return the loss saved if each side of a split makes its best move for every b."""
        count = len(self.priority)

        def best(sums: Array) -> Array:
            return np.minimum(np.minimum.reduceat(sums, self.groups, axis=1), 0).sum(axis=1)

        return -best(side[:, :count]) - best(total[:count] - side[:, :count])


def moves_from(losses: Losses, ranking: Ranking, rows: Array) -> Moves | None:
    """Return the moves that could improve the ranking, or None if it is best on every row."""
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
        priority=np.argsort(possible[kept], kind="stable"),
    )


def contrast_by_feature(bins: Bins, moves: Moves) -> Array:
    """Return the contrast of each numeric feature's best threshold."""
    below = bins.below(bins.histogram(moves.rows, moves.amounts))
    contrast = moves.contrast(below, below[bins.starts[1] - 1])
    return np.maximum.reduceat(np.where(bins.cuts, contrast, 0), bins.starts[:-1])


def propose_tests(bins: Bins, moves: Moves, preference: Array) -> list[tuple[Test, float]]:
    """Return the best tests by contrast and by saving, with their contrasts."""
    histogram = bins.histogram(moves.rows, moves.amounts)
    below = bins.below(histogram)
    total, count = below[bins.starts[1] - 1], len(moves.priority)
    cuts = np.flatnonzero(bins.cuts & histogram[:, count:].any(axis=1))
    sides, owners = [below[cuts]], [bins.owner[cuts]]
    subsets: list[tuple[int, Array]] = []
    for feature in bins.categories:
        sums = histogram[bins.span(feature)]
        seen = np.flatnonzero(sums[:, count:].any(axis=1))
        # For one move, the best subset is a run of the categories in order of that move's gain.
        for move in moves.priority[:_CATEGORY_ORDERS]:
            order = seen[np.argsort(sums[seen, move] / (sums[seen, count + move] + 1e-30), kind="stable")]
            sides.append(np.cumsum(sums[order[:-1]], axis=0))
            owners.append(np.full(len(order) - 1, feature))
            subsets += [(feature, order[:end]) for end in range(1, len(order))]
    side, scale = np.concatenate(sides), preference[np.concatenate(owners)]
    if not len(side):
        return []

    def test(index: int) -> Test:
        if index < len(cuts):
            return bins.up_to(cuts[index])
        feature, values = subsets[index - len(cuts)]
        holds = np.zeros(len(bins.levels[feature]), dtype=bool)
        holds[values] = True
        return Test(feature, holds)

    contrast = moves.contrast(side, total)
    best = [(contrast * scale).argmax(), ((moves.saving(side, total) + 1e-3 * contrast) * scale).argmax()]
    return [(test(int(index)), float(contrast[index])) for index in dict.fromkeys(best) if scale[index] > 0]


def best_test(bins: Bins, rows: Array, extra: Array, penalties: Array) -> tuple[Test, float] | None:
    """Return the test that minimises `extra` over the rows where it holds, plus its penalty."""
    histogram = bins.histogram(rows, extra)
    below = bins.below(histogram)
    penalty = np.where(bins.cuts, penalties[bins.owner], np.inf)
    # The sides may also swap, so each threshold is tried both ways round.
    costs = np.concatenate([below + penalty, extra.sum() - below + penalty])
    swapped, last_bin = divmod(int(costs.argmin()), len(below))
    test, cost = bins.up_to(last_bin), float(costs.min())
    if swapped:
        test = Test(test.feature, ~test.holds)
    for feature in bins.categories:
        sums = histogram[bins.span(feature)]
        if (own := float(sums[sums < 0].sum() + penalties[feature])) < cost:
            test, cost = Test(feature, sums < 0), own
    return (test, cost) if np.isfinite(cost) else None
