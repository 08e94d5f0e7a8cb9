"""What a ranking loses on a set of problems, and the search for the one that loses least."""

from dataclasses import dataclass

import numpy as np

from autotune.learn.data.columns import Array, group_ids


@dataclass(frozen=True, eq=False)
class Ranking:
    order: Array
    # For each pattern of the `Losses`, the slot of its first entry in `order`.
    slots: Array


class Losses:
    """The weighted loss of each entry (a variant, or the incumbent) that each problem admits.

    Problems that admit the same entries share a pattern. A ranking picks the same entry for all of them, so
    its loss needs only the sums by pattern. Rows are as wide as the widest pattern, not as all entries.
    """

    def __init__(self, loss: Array) -> None:
        """`loss` is problems by entries, with NaN where the entry is not admitted."""
        admitted = ~np.isnan(loss)
        self.entries = loss.shape[1]
        self.pattern = group_ids(np.packbits(admitted, axis=1).T, len(loss))
        patterns = admitted[np.unique(self.pattern, return_index=True)[1]]
        self.width = max(2, int(patterns.sum(axis=1).max()))
        # Patterns by slots. Unused slots hold `entries`, which every ranking puts last.
        listed = np.where(patterns, np.arange(self.entries), self.entries)
        padded = np.pad(listed, ((0, 0), (0, 1)), constant_values=self.entries)
        self.members = np.sort(padded, axis=1)[:, : self.width]
        members = self.members[self.pattern]
        packed = np.take_along_axis(loss, np.minimum(members, self.entries - 1), axis=1)
        self.loss = np.where(members < self.entries, packed, 0).astype(np.float64)
        # Differences below this are rounding.
        self.tolerance = 1e-12 * float(self.loss.sum()) + 1e-15

    def __len__(self) -> int:
        return len(self.loss)

    def ranking(self, order: Array) -> Ranking:
        return Ranking(order, self.positions(order)[self.members].argmin(axis=1))

    def of(self, ranking: Ranking, rows: Array) -> Array:
        """Return the loss of each row under the ranking."""
        return self.loss.take(rows * self.width + ranking.slots.take(self.pattern.take(rows)))

    def sums(self, rows: Array) -> tuple[Array, Array]:
        """Return the patterns among `rows`, and the total loss of each of their slots."""
        pattern = self.pattern.take(rows)
        present = np.flatnonzero(np.bincount(pattern))
        cells = np.searchsorted(present, pattern)[:, None] * self.width + np.arange(self.width)
        return present, np.bincount(cells.ravel(), self.loss.take(rows, axis=0).ravel()).reshape(
            -1, self.width
        )

    def improve(self, ranking: Ranking, rows: Array) -> tuple[Ranking, float]:
        """Move single entries until no move improves the ranking on `rows`. Return it and its loss."""
        return self.improve_on(ranking, *self.sums(rows)) if len(rows) else (ranking, 0.0)

    def improve_on(self, ranking: Ranking, patterns: Array, sums: Array) -> tuple[Ranking, float]:
        members, each = self.members[patterns], np.arange(len(patterns))
        order, size = ranking.order, self.entries + 1
        floor = np.where(members < self.entries, sums, sums[:, :1]).min(axis=1).sum()
        while True:
            places = self.positions(order)[members]
            first = places.argmin(axis=1)
            paid, top = sums[each, first], places[each, first]
            if paid.sum() <= floor + self.tolerance:
                break
            change = sums - paid[:, None]
            # Raising the entry at place i to place j takes over the patterns now decided at j or later.
            raised = np.bincount((places * size + top[:, None]).ravel(), change.ravel(), size * size)
            raised = raised.reshape(size, size)[:-1, ::-1].cumsum(axis=1)[:, :0:-1]
            # Lowering it to place j hands over its patterns whose runner-up is at j or earlier.
            places[each, first] = size
            second = places.argmin(axis=1)
            lowered = np.bincount(top * size + places[each, second], change[each, second], size * size)
            # Reversed, so that of equal moves the shortest is taken.
            moves = np.concatenate([raised[:, ::-1], lowered.reshape(size, size)[:-1, :-1].cumsum(axis=1)], 1)
            source, move = divmod(int(moves.argmin()), 2 * self.entries)
            if moves[source, move] >= -self.tolerance:
                break
            listed = order.tolist()
            listed.insert(
                self.entries - 1 - move if move < self.entries else move - self.entries, listed.pop(source)
            )
            order = np.array(listed)
        return ranking if order is ranking.order else self.ranking(order), float(paid.sum())

    def positions(self, order: Array) -> Array:
        positions = np.full(self.entries + 1, self.entries)
        positions[order] = np.arange(self.entries)
        return positions
