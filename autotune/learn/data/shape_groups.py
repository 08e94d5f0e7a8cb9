"""Shape families: the sets of problems that validation keeps together."""

import bisect

import numpy as np

from autotune.learn.data.columns import Array, Columns, group_ids, length

_BATCH_NAMES = ("n", "batch", "batch_size", "n_batch", "n_ubatch", "n_tokens", "tokens", "bs")


def family_axes(problems: Columns) -> tuple[str, ...]:
    """The sizes other than the batch.

    The batch is known by its name, or else as the size that is swept most within the others.
    """
    sizes = [name for name, column in problems.items() if column.dtype.kind != "U"]
    varied = [name for name in sizes if problems[name].min() < problems[name].max()]
    named = [name for name in varied if name.lower() in _BATCH_NAMES]

    def others(batch: str | None) -> tuple[str, ...]:
        return tuple(name for name in varied if name != batch)

    return others(min(named or varied, key=lambda name: families(problems, others(name)).max(), default=None))


def families(problems: Columns, axes: tuple[str, ...]) -> Array:
    """The family of each problem, numbered from 0."""
    return group_ids((problems[name] for name in axes), length(problems))


def folds(family: Array, count: int) -> Array:
    """The fold of each problem. Families are dealt in sorted order, so each fold has small and large ones."""
    rng = np.random.default_rng(0)
    dealt = np.concatenate([rng.permutation(count) for _ in range(family.max() // count + 1)])
    return dealt[family]


def thinned(family: Array, most: int) -> tuple[Array, Array]:
    """About `most` problems, left by cutting down the largest families, and how many each one stands for."""
    sizes = np.bincount(family)
    cap = max(
        1, bisect.bisect(range(1, sizes.max() + 1), most, key=lambda each: np.minimum(sizes, each).sum())
    )
    order = np.lexsort((np.random.default_rng(0).random(len(family)), family))
    place = np.arange(len(family)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    rows = np.sort(order[place < cap])
    return rows, np.maximum(sizes / cap, 1)[family[rows]]
