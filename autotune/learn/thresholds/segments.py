"""The exact search along one axis, by dynamic programming.

`costs` is always [..., levels, entries]: what each entry loses on the problems at each level of the axis.
Entries are in the order in which they usually follow each other along the axis. `steps[i]` holds two prices
for a threshold between levels i and i + 1: of going on to a later entry, and of going back to an earlier one.
"""

import numpy as np

from autotune.learn.data.columns import Array


def least_cost(costs: Array, steps: Array) -> Array:
    """Return the least total of losses and thresholds, for each index of the leading dimensions."""
    best = costs[..., 0, :]
    for level, step in enumerate(steps, 1):
        best = _extended(best, costs[..., level, :], step)
    return best.min(axis=-1)


def best_entries(costs: Array, steps: Array) -> Array:
    """Return the entry at each level that reaches `least_cost`. Of equal entries, the first is taken."""
    best = [costs[0]]
    for level, step in enumerate(steps, 1):
        best.append(_extended(best[-1], costs[level], step))
    chosen, entries = [int(best[-1].argmin())], np.arange(costs.shape[-1])
    for totals, step in zip(best[-2::-1], steps[::-1], strict=True):
        price = np.select([entries < chosen[-1], entries > chosen[-1]], list(step))
        chosen.append(int((totals + price).argmin()))
    return np.array(chosen[::-1])


def _extended(best: Array, costs: Array, step: Array) -> Array:
    """Return the least cost of ending in each entry, one level further on."""
    earlier = np.minimum.accumulate(best, axis=-1)
    return costs + np.minimum(best, np.minimum(earlier + step[0], earlier[..., -1:] + step[1]))
