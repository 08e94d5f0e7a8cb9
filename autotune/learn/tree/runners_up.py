"""Second places for a caller that times the top two: each does well where the first does badly."""

import itertools

import numpy as np

from autotune.learn.data.columns import Array
from autotune.learn.tree.rankings import Losses


def with_runners_up(losses: Losses, rows: Array, order: list[int]) -> list[int]:
    """Reorder to lower the loss of the better of the top two, without changing a first place."""
    patterns, pattern = np.unique(losses.pattern[rows], return_inverse=True)
    members, loss = losses.members[patterns], losses.loss[rows]

    def top_two(listed: list[int]) -> Array:
        """Return the slots of each pattern's first two entries."""
        places = np.full(losses.entries + 1, len(listed))
        places[listed] = np.arange(len(listed))
        return places[members].argsort(axis=1, kind="stable")[:, :2]

    first, each = top_two(order)[:, 0], np.arange(len(patterns))
    paid = loss[np.arange(len(rows)), first[pattern]][:, None]
    pairs = np.zeros(members.shape)
    np.add.at(pairs, pattern, np.where(np.isin(members, order)[pattern], np.minimum(loss, paid), paid))

    def cost(listed: list[int]) -> float:
        slots = top_two(listed)
        return float(pairs[each, slots[:, 1]].sum()) if (slots[:, 0] == first).all() else np.inf

    while True:
        # An entry can only matter just ahead of one that is second somewhere.
        seconds = sorted(order.index(e) for e in set(members[each, top_two(order)[:, 1]]) if e in order)
        moves = [
            [*order[:to], order[at], *order[to:at], *order[at + 1 :]]
            for to, at in itertools.product(seconds, range(len(order)))
            if to < at
        ]
        best = min(moves, key=cost, default=order)
        if cost(best) >= cost(order) - losses.tolerance:
            return order
        order = best
