"""The initial design: an order of problems that covers the workload evenly wherever it is cut off."""

import math
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from autotune.results.model import Row

# Each pick costs a pass over the pool. Beyond these counts a random order covers about as well.
_POOL = 8_000
_MOST_PICKS = 1_000


def size_of(problem: Row) -> float:
    return math.prod(abs(value) or 1 for value in problem if not isinstance(value, str))


def even_order(workload: Mapping[Row, float], done: Collection[Row]) -> Iterator[Row]:
    """Yield the problems that are not `done`, each as far as possible from those before, heavy ones sooner.

    A number counts by its rank among the axis's values, and two categories are a whole axis apart.
    """
    rng, rows = np.random.default_rng(0), list(workload)
    weights = np.array([workload[row] for row in rows])
    # The order of a draw without replacement, in proportion to weight.
    rows = [rows[at] for at in np.argsort(rng.exponential(size=len(rows)) / weights)]
    pool = rows[:_POOL]
    ranks = [np.unique(column, return_inverse=True)[1] for column in zip(*pool, strict=True)]
    axes = [
        (each if isinstance(value, str) else each / each.max()).astype(np.float32)
        for each, value in zip(ranks, pool[0], strict=True)
        if each.any()
    ]
    # Without the random factor, the picks would keep to the faces of the grid.
    pull = np.sqrt([workload[row] for row in pool]) * rng.uniform(0.5, 1, len(pool))
    nearest = np.full(len(pool), len(axes) + 1, dtype=np.float32)
    taken = set(done)

    def take(at: int) -> None:
        taken.add(pool[at])
        np.minimum(nearest, sum(np.minimum(np.square(each - each[at]), 1) for each in axes), out=nearest)

    earlier = [at for at, row in enumerate(pool) if row in taken]
    if len(earlier) < _MOST_PICKS:
        for at in earlier:
            take(at)
        for _ in range(min(_MOST_PICKS, len(pool)) - len(earlier)):
            take(at := int(np.argmax(pull * nearest)))
            yield pool[at]
    yield from (row for row in rows if row not in taken)
