"""Finding derived features: products and ratios of sizes, and divisibility by a tile."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from autotune.expr import parse
from autotune.learn.data.columns import Array, Columns, take, tiles_of
from autotune.learn.tree.bins import Bins, Feature
from autotune.learn.tree.builder import TreeBuilder
from autotune.learn.tree.rankings import Losses
from autotune.learn.tree.splits import Moves, contrast_by_feature, moves_from

# With fewer problems, some product separates the winners by chance.
_FEWEST_FOR_PRODUCTS = 30
_MOST_FACTORS = 5
_MOST_KEPT = 24
_MOST_EXTENDED = 6
_PILOT_ROWS = 6_000
_PILOT_LEAVES = 20
_PILOT_BINS = 24
# A deep fit has a pilot of this many times the rows and leaves, and keeps as many times the features.
_DEEP_PILOT = 2
# Leaves room under 2**63 for sizes beyond the measured ones.
_LARGEST_PRODUCT = 2.0**56


def _sizes_of(problems: Columns) -> list[str]:
    """Return the axes that can be factors of a product."""
    return [name for name, c in problems.items() if c.dtype.kind != "U" and 0 < c.min() < c.max()]


def alignments(problems: Columns) -> list[Feature]:
    return [
        Feature(f"{name}_mod_{tile}", parse(f"{name} % {tile}"), derived=True)
        for name, column in problems.items()
        for tile in tiles_of(column)
    ]


@dataclass(frozen=True)
class _Monomial:
    above: tuple[str, ...]
    below: tuple[str, ...] = ()

    def extensions(self, sizes: Sequence[str]) -> Iterator["_Monomial"]:
        """Yield this with one more factor. Integer division is coarse below 1, so invert ratios too."""
        for name in sizes:
            if name not in self.above + self.below:
                yield _Monomial(tuple(sorted((*self.above, name), key=sizes.index)), self.below)
                below = tuple(sorted((*self.below, name), key=sizes.index))
                yield _Monomial(self.above, below)
                yield _Monomial(below, self.above)

    def feature(self, problems: Columns) -> Feature:
        name, text = "_x_".join(self.above), " * ".join(self.above)
        if self.below:
            whole = all(problems[each].dtype.kind == "i" for each in self.above + self.below)
            name += "_per_" + "_per_".join(self.below)
            text += f" {'//' if whole else '/'} ({' * '.join(self.below)})"
        return Feature(name, parse(text), derived=True)


def discover(
    given: Sequence[Feature],
    measured: Columns,
    problems: Columns,
    loss: Array,
    order: Array,
    effort: float,
    *,
    deep: bool = False,
) -> list[Feature]:
    """Return derived features that split a pilot tree's nodes better than the `given` ones do.

    Products are built up a factor at a time from the best so far, as there are too many to try them all.
    """
    sizes, tiles = _sizes_of(measured), alignments(measured)
    if len(sizes) < 2 or len(measured[sizes[0]]) < _FEWEST_FOR_PRODUCTS:
        return tiles

    scale = _DEEP_PILOT if deep else 1
    rows = np.sort(np.random.default_rng(0).permutation(len(loss))[: _PILOT_ROWS * scale])
    sample = take(problems, rows)
    builder = TreeBuilder(Bins(given, sample, _PILOT_BINS), Losses(loss[rows]), 0.0)
    pilot = builder.stump(order)
    builder.grow(pilot, max(4, round(_PILOT_LEAVES * scale * math.sqrt(effort))))
    nodes = list(filter(None, (moves_from(builder.losses, b.ranking, b.rows) for b, _ in pilot.walk())))
    if not nodes:
        return []

    baseline = _contrasts(given, sample, nodes).max(axis=0)
    scores = dict(zip(tiles, _contrasts(tiles, sample, nodes), strict=True))
    monomials: dict[Feature, _Monomial] = {}
    frontier, most = [_Monomial((name,)) for name in sizes], min(_MOST_KEPT * scale, 6 + 2 * len(sizes))
    largest = {name: float(measured[name].max()) for name in sizes}
    for _ in range(_MOST_FACTORS - 1):
        fresh = {
            each.feature(measured): each
            for each in dict.fromkeys(new for old in frontier for new in old.extensions(sizes))
            if all(
                math.prod(map(largest.__getitem__, s)) < _LARGEST_PRODUCT for s in (each.above, each.below)
            )
        }
        fresh = {feature: each for feature, each in fresh.items() if feature not in monomials}
        monomials |= fresh
        scores |= zip(fresh, _contrasts(list(fresh), sample, nodes), strict=True)
        frontier = [fresh[each] for each in _best(scores, baseline, most) if each in fresh][:_MOST_EXTENDED]
    return list({each.name: each for each in _best(scores, baseline, most)}.values())


def _contrasts(features: Sequence[Feature], problems: Columns, nodes: Sequence[Moves]) -> Array:
    """Return the best contrast of each feature at each node."""
    if not features:
        return np.empty((0, len(nodes)))
    bins = Bins(features, problems, _PILOT_BINS)
    return np.column_stack([contrast_by_feature(bins, moves) for moves in nodes])


def _best(scores: dict[Feature, Array], baseline: Array, most: int) -> list[Feature]:
    """Greedily pick the features that add most contrast over the nodes. Longer ones must add more."""
    features, chosen = list(scores), list[Feature]()
    if features:
        factors = np.array([each.expr.text.count(" ") // 2 for each in features])
        matrix = np.array(list(scores.values())) * (0.98**factors)[:, None]
        while len(chosen) < most and (added := np.maximum(matrix - baseline, 0).sum(axis=1)).any():
            chosen.append(features[added.argmax()])
            baseline = np.maximum(baseline, matrix[added.argmax()])
    return chosen
