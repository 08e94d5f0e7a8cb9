"""Finding a product of sizes for each test of a finished tree.

In the logarithms of the sizes, a product or ratio is an oblique split whose coefficients are -1, 0 or 1. With
the subtrees under a test held fixed, a beam search over those coefficients is cheap.
"""

from collections.abc import Collection, Sequence

import numpy as np

from autotune.learn.data.columns import Array, Columns
from autotune.learn.tree.bins import Bins, Feature, Test
from autotune.learn.tree.builder import Branch, TreeBuilder
from autotune.learn.tree.features import LARGEST_PRODUCT, Monomial, sizes_of

_MOST_FACTORS = 6
_BEAM = 3
_BINS = 48
# A test is judged on at most, and at least, this many of the rows to which it matters.
_MOST_ROWS, _FEWEST_ROWS = 4_000, 30
# Each factor must save this share of what the test now loses.
_FACTOR_PENALTY = 0.01


def with_oblique_tests(
    builder: TreeBuilder, tree: Branch, axes: Columns, taken: Collection[str]
) -> tuple[TreeBuilder, Branch]:
    """Return a builder with better products in place of the unused ones, and the tree refined by it.

    `axes` are the measured values of the axes that may be tested, and `taken` the names that are in use.
    """
    bins, sizes, tree = builder.bins, sizes_of(axes), tree.copy()
    if len(sizes) < 2:
        return builder, tree
    logs = np.log(np.column_stack([bins.problems[name] for name in sizes])).astype(np.float32)
    tests = [(branch, branch.test) for branch, _ in tree.walk() if branch.test]
    tested = {test.feature for _, test in tests}
    kept = [at for at, each in enumerate(bins.features) if at in tested or not _is_product(each)]
    features = {bins.features[at].name: bins.features[at] for at in kept}
    for branch, test in tests:
        yes, no = (builder.row_losses(child, branch.rows) for child in branch.children)
        matters = np.flatnonzero(yes - no)
        if len(matters) >= _FEWEST_ROWS:
            matters = matters[:: -(-len(matters) // _MOST_ROWS)]
            rows, extra = branch.rows[matters], (yes - no)[matters]
            start = _exponents(bins.features[test.feature], sizes)
            powers = _better_exponents(logs[rows], extra, start, extra[bins.divide(test, rows)].sum())
            sides = [tuple(np.array(sizes)[powers == each].tolist()) for each in (1, -1)]
            largest = max(np.prod([float(axes[name].max()) for name in side]) for side in sides)
            if np.count_nonzero(powers) > 1 and largest < LARGEST_PRODUCT:
                feature = Monomial(*filter(None, sides)).feature(axes)
                if feature.name not in taken:
                    features.setdefault(feature.name, feature)
        branch.test = Test(kept.index(test.feature), test.holds)
    rebinned = Bins(list(features.values()), bins.problems, bins.most_bins)
    builder = TreeBuilder(rebinned, builder.losses, builder.leaf_penalty)
    builder.refine(tree)
    return builder, tree


def _is_product(feature: Feature) -> bool:
    return feature.derived and "%" not in feature.expr.text


def _exponents(feature: Feature, sizes: Sequence[str]) -> Array:
    above, _, below = feature.expr.text.partition("/") if _is_product(feature) else (feature.name, "", "")
    factors = [{each.strip("/( )") for each in side.split("*")} for side in (above, below)]
    return np.array([(name in factors[0]) - (name in factors[1]) for name in sizes])


def _better_exponents(logs: Array, extra: Array, start: Array, now: float) -> Array:
    """Return exponents whose best threshold lowers the sum of `extra` on its side below `now`, or zeros."""
    penalty = _FACTOR_PENALTY * (now - np.minimum(extra, 0).sum())
    steps = np.vstack([np.eye(len(start), dtype=int), -np.eye(len(start), dtype=int)])
    best, found, beam, idle = now + penalty * np.abs(start).sum(), 0 * start, start[None], 0
    while idle < 2:
        tried = np.unique((beam[:, None] + steps).reshape(-1, len(start)), axis=0)
        tried = tried[(np.abs(tried).max(axis=1) == 1) & (np.abs(tried).sum(axis=1) <= _MOST_FACTORS)]
        if not len(tried):
            break
        cost, threshold = _best_thresholds(logs @ tried.T.astype(np.float32), extra)
        cost += penalty * np.abs(tried).sum(axis=1)
        order = np.argsort(cost, kind="stable")[:_BEAM]
        beam, idle = tried[order], idle + 1
        if cost[order[0]] < best - 1e-9:
            # Integer division is coarse below 1, so a ratio is turned to have its threshold above.
            best, found, idle = cost[order[0]], beam[0] * (1 if threshold[order[0]] > 0 else -1), 0
    return found


def _best_thresholds(values: Array, extra: Array) -> tuple[Array, Array]:
    """Return, for each column, the least sum of `extra` on one side of a threshold, and that threshold."""
    low, count = values.min(axis=0), values.shape[1]
    width = (values.max(axis=0) - low) / (_BINS - 0.01) + 1e-6
    codes = ((values - low) / width).astype(np.int32) + _BINS * np.arange(count, dtype=np.int32)
    below = np.bincount(codes.ravel(), np.repeat(extra, count), _BINS * count).reshape(-1, _BINS).cumsum(1)
    cost = np.minimum(below, extra.sum() - below)
    return cost.min(axis=1), low + width * (cost.argmin(axis=1) + 1)
