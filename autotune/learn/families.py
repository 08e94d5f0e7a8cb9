"""Shape families: the sets of problems that validation keeps together."""

import numpy as np

from autotune.learn.columns import Array, Columns, group_ids, length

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
