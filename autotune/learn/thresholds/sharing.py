"""Letting cases share their thresholds where that costs next to nothing."""

import numpy as np

from autotune.learn.data.columns import Array
from autotune.learn.thresholds.segments import least_cost


def shared_cases(costs: Array, steps: Array, penalty: float) -> list[list[int]]:
    """Return groups of cases. `costs` is [cases, positions of the cut, its two sides, levels, entries].

    The two groups that lose least by sharing are joined, for as long as the leaves saved are worth the loss.
    """

    def cost(each: Array) -> Array:
        apart = least_cost(each, steps).sum(axis=-1).min(axis=-1) + penalty
        return np.minimum(apart, least_cost(each[..., 0, :, :, :].sum(axis=-3), steps))

    costs, alone, count = costs.copy(), cost(costs), len(costs)
    groups = {case: [case] for case in range(count)}
    extra = np.full((count, count), np.inf)

    def compare(group: int, others: list[int]) -> None:
        together = cost(costs[others] + costs[group]) - alone[others] - alone[group]
        extra[group, others] = extra[others, group] = together

    for case in range(1, count):
        compare(case, list(range(case)))
    while extra.min() < penalty:
        kept, joined = divmod(int(extra.argmin()), count)
        groups[kept] += groups.pop(joined)
        costs[kept] += costs[joined]
        alone[kept] = cost(costs[kept])
        extra[joined] = extra[:, joined] = np.inf
        compare(kept, [each for each in groups if each != kept])
    return [sorted(each) for each in groups.values()]
