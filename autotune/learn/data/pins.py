"""Pairs of adjacent measured problems between which the winner changes, and so pin a threshold."""

import numpy as np

from autotune.learn.data.choices import at
from autotune.learn.data.columns import Array, lines_along
from autotune.learn.data.measurements import Measurements

# Two sizes are adjacent if they differ by no more than this share. Small sizes such as 7 and 8 are not:
# augmentation and binning leave them alone, so a threshold between them needs no help.
_ADJACENT = 1 / 32
# The most places along an axis at which a change of winner is taken for a step, among many shapes.
_MOST_STEPS = 4


def pinned_pairs(measurements: Measurements, *, many_shapes: bool = False) -> Array:
    """Return the pairs of rows that differ slightly in one size, and clearly in their winner.

    Among `many_shapes`, close sizes occur by chance. If the winner changes between many of them along an
    axis, the times are rough there, and no one change marks a threshold.
    """
    regret, noise, pairs = measurements.log_regret, measurements.noise, [np.empty((0, 2), dtype=np.int64)]
    for name, column in measurements.problems.items():
        if column.dtype.kind == "U" or not _are_adjacent((sizes := np.unique(column))[:-1], sizes[1:]).any():
            continue
        order, line = lines_along(measurements.problems, name)
        low, high = order[:-1], order[1:]
        adjacent = (line[:-1] == line[1:]) & _are_adjacent(column[low], column[high])
        pair = np.column_stack([low, high])[adjacent]
        changes = np.ones(len(pair), dtype=bool)
        for here, there in (pair.T, pair.T[::-1]):
            ours, theirs = (regret[here] == 0).argmax(axis=1), (regret[there] == 0).argmax(axis=1)
            # Twice the margin of a tie, since noise alone changes the winner between many close pairs.
            changes &= at(regret[here], theirs) > 2 * np.hypot(at(noise[here], ours), at(noise[here], theirs))
        if not many_shapes or len(np.unique(column[pair[changes, 0]])) <= _MOST_STEPS:
            pairs.append(pair[changes])
    return np.concatenate(pairs)


def _are_adjacent(low: Array, high: Array) -> Array:
    return high - low <= _ADJACENT * low
