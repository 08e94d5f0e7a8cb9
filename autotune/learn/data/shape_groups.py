"""Shape groups: the problems that share a shape, which validation keeps together."""

import bisect

import numpy as np

from autotune.learn.data.columns import Array, Columns, group_ids, length

_BATCH_NAMES = ("n", "batch", "batch_size", "n_batch", "n_ubatch", "n_tokens", "tokens", "bs")


def shape_axes(problems: Columns) -> tuple[str, ...]:
    """Return the axes that define a shape: the sizes other than the batch.

    The batch is known by its name, or else as the size that is swept most within the others.
    """
    sizes = [name for name, column in problems.items() if column.dtype.kind != "U"]
    varied = [name for name in sizes if problems[name].min() < problems[name].max()]
    named = [name for name in varied if name.lower() in _BATCH_NAMES]

    def others(batch: str | None) -> tuple[str, ...]:
        return tuple(name for name in varied if name != batch)

    return others(
        min(named or varied, key=lambda name: shape_groups(problems, others(name)).max(), default=None)
    )


def shape_groups(problems: Columns, axes: tuple[str, ...]) -> Array:
    """Return the group of each problem, numbered from 0."""
    return group_ids((problems[name] for name in axes), length(problems))


def folds(group: Array, count: int) -> Array:
    """Return each problem's fold. Groups are dealt in sorted order, so each fold has all sizes."""
    rng = np.random.default_rng(0)
    dealt = np.concatenate([rng.permutation(count) for _ in range(group.max() // count + 1)])
    return dealt[group]


def subsample(group: Array, most: int) -> tuple[Array, Array]:
    """Thin the largest groups to about `most` problems. Return them, and how many each represents."""
    sizes = np.bincount(group)
    cap = max(
        1, bisect.bisect(range(1, sizes.max() + 1), most, key=lambda each: np.minimum(sizes, each).sum())
    )
    order = np.lexsort((np.random.default_rng(0).random(len(group)), group))
    place = np.arange(len(group)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    rows = np.sort(order[place < cap])
    return rows, np.maximum(sizes / cap, 1)[group[rows]]
