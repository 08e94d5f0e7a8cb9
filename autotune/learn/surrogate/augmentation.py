"""Data augmentation: new problems near the measured ones, for the time model to label."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from autotune.learn.data.columns import Array, Columns, group_ids, take, tiles_of
from autotune.learn.data.measurements import Measurements
from autotune.learn.data.shape_groups import shape_axes, shape_groups

# An axis with fewer values is a switch, with nothing in between.
_FEWEST_TO_MOVE = 4
_NEAREST = 8
# With `_SOME_SHAPES` shapes, a step covers this share of the distance to a nearby shape. The share grows with
# the number of shapes, since they then lie closer together.
_STRIDE = 0.4
_SOME_SHAPES = 20
# The most problems to make: with `_SOME_SHAPES` shapes, with any number, and for each measured problem.
_MOST = 12_000
_MOST_OF_ALL = 60_000
_MOST_EACH = 8
_FEWEST = 2_500
# A deep model holds further out, so it labels this many times the problems, with steps this much longer.
_DEEP, _DEEP_STRIDE = 1.6, 1.2
# In a deep fit, this share of the problems moves only among shapes of its kind, if the kind has so many more.
_KIND_SHARE, _FEWEST_OF_A_KIND = 0.9, 3
# This share of those then takes each size from a measured shape: the closest among so many of its kind.
_REUSED_SHARE, _DONORS = 0.5, 16
# The most problems that get another value on a swept axis, as a share: with `fill`, and without.
_MOST_FILLED, _MOST_REBATCHED = 0.7, 0.3


@dataclass(frozen=True)
class _Outliers:
    """The problems that also move at random, which reaches the corners of the measured range."""

    share: float
    weight: float
    # Any moved size may lie this factor beyond the measured ones.
    reach: int


_NO_OUTLIERS = _Outliers(share=0, weight=1, reach=1)
_USUAL = _Outliers(share=0.1, weight=0.3, reach=1)
# A guard breaks where a test of a product, such as m * k * n, takes a very large shape for a larger batch.
_GUARDED = _Outliers(share=0.25, weight=0.5, reach=2)


@dataclass(frozen=True, eq=False)
class Augmentation:
    problems: dict[str, Array]
    weight: Array
    # The measured problem that each one started from.
    source: Array


def augment(
    measurements: Measurements, effort: float, *, fill: bool, deep: bool = False, guarded: bool = False
) -> Augmentation:
    """Return measured problems with perturbed shapes.

    With `fill`, also fill holes in the other axes. Without it, a `deep` fit still varies the batch.
    """
    rng, measured = np.random.default_rng(0), measurements.problems
    axes = shape_axes(measured)
    group = shape_groups(measured, axes)
    crowding = max(1.0, (group.max() + 1) / _SOME_SHAPES)
    most = min(_MOST * crowding ** (1 / 3), _MOST_OF_ALL)
    more = _DEEP if deep else 1
    count = math.ceil(more * np.clip(_MOST_EACH * len(measurements), _FEWEST, most) * math.sqrt(effort))
    source = np.resize(rng.permutation(len(measurements)), count)
    problems, weight = take(measured, source), measurements.weight[source]

    swept = {
        name: codes
        for name, column in measured.items()
        if (fill or (deep and column.dtype.kind != "U"))
        and group_ids([group, codes := group_ids([column], len(group))], len(group)).max() > 1.5 * group.max()
    }
    grid = (int(group.max()) + 1) * math.prod(int(codes.max()) + 1 for codes in swept.values())
    share = min(_MOST_FILLED if fill else _MOST_REBATCHED, 1 - len(measurements) / grid)
    holes = np.flatnonzero(rng.random(count) < share)
    for name, codes in swept.items():
        # Another problem's value on this axis, with the weight that goes with the value.
        typical = np.bincount(codes, measurements.weight) / np.bincount(codes) + 1e-9
        donors = rng.integers(len(measurements), size=len(holes))
        problems[name][holes] = measured[name][donors]
        weight[holes] *= typical[codes[donors]] / typical[codes[source[holes]]]

    augmented = Augmentation(problems, weight, source)
    sizes = {name: measured[name] for name in axes if measured[name].min() > 0}
    outliers = (_GUARDED if guarded else _USUAL) if fill else _NO_OUTLIERS
    stride = (_DEEP_STRIDE if deep else 1) * _STRIDE * crowding**0.25
    _move_shapes(augmented, sizes, stride, outliers, rng, by_kind=deep)
    return augmented


def _move_shapes(
    augmented: Augmentation,
    sizes: Columns,
    stride: float,
    outliers: _Outliers,
    rng: np.random.Generator,
    *,
    by_kind: bool,
) -> None:
    """Move the shapes of `augmented` in place. `sizes` holds the measured problems' shapes."""
    moved = {name: at for at, name in enumerate(sizes) if len(np.unique(sizes[name])) >= _FEWEST_TO_MOVE}
    if not moved:
        return
    problems, source, count = augmented.problems, augmented.source, len(augmented.source)
    _, first, shape = np.unique(shape_groups(sizes, tuple(sizes)), return_index=True, return_inverse=True)
    shapes, shape = np.log(np.column_stack([each[first] for each in sizes.values()])), shape[source]
    offsets, keeps_kind = _offsets(shapes, np.zeros(len(shapes)))[shape], np.zeros(count, dtype=bool)
    if by_kind:
        kind = _kinds(shapes)
        keeps_kind = (rng.random(count) < _KIND_SHARE) & (np.bincount(kind)[kind] > _FEWEST_OF_A_KIND)[shape]
        offsets[keeps_kind] = _offsets(shapes, kind)[shape[keeps_kind]]

    # A step is a random mix of the offsets to nearby shapes, so correlated sizes stay correlated.
    offsets *= rng.normal(0, stride / math.sqrt(offsets.shape[1]), (*offsets.shape[:2], 1))
    steps, far = offsets.sum(axis=1), np.flatnonzero(rng.random(count) < outliers.share)
    steps[far] += rng.normal(0, 0.7 * shapes.std(axis=0), (len(far), len(sizes)))
    augmented.weight[far] *= outliers.weight
    keeps_kind[far] = False
    strict = rng.random(count) < 0.5
    for name, at in moved.items():
        problems[name] = _moved(problems[name], sizes[name], steps[:, at], strict, outliers.reach)
    if not by_kind:
        return

    # New shapes mostly combine sizes that are already in use, such as 7, 14 and 28 for an image.
    rows = np.flatnonzero(keeps_kind & (rng.random(count) < _REUSED_SHARE))
    donors, targets = _donors(kind, shape[rows], rng), shapes[shape[rows]] + steps[rows]
    for name, at in moved.items():
        closest = np.abs(shapes[donors, at] - targets[:, at, None]).argmin(axis=1)
        problems[name][rows] = sizes[name][first[donors[np.arange(len(rows)), closest]]]
    # Each axis rounds to its own tiles, which would part sizes that were equal.
    for one, other in itertools.combinations(moved, 2):
        equal = keeps_kind & (sizes[one] == sizes[other])[source]
        problems[other][equal] = problems[one][equal]


def _kinds(shapes: Array) -> Array:
    """Number the shapes, given as logarithms, by which of their sizes are 1 or equal to each other.

    Real workloads keep to a few such kinds: square images, 1x1 filters, as many groups as channels. A step
    between two kinds gives a problem that nobody runs, and the tree would spend leaves on it.
    """
    columns = [*shapes.T, np.zeros(len(shapes))]
    return group_ids((a == b for a, b in itertools.combinations(columns, 2)), len(shapes))


def _donors(kind: Array, shape: Array, rng: np.random.Generator) -> Array:
    """Return a row for each entry of `shape`: the shape itself, and random ones of its kind."""
    counts, own = np.bincount(kind), kind[shape, None]
    places = (np.cumsum(counts) - counts)[own] + rng.integers(counts[own], size=(len(shape), _DONORS - 1))
    return np.column_stack([shape, np.argsort(kind, kind="stable")[places]])


def _offsets(shapes: Array, kind: Array) -> Array:
    """Return each shape's offsets to the nearest others of its kind, padded with zeros."""
    points = np.column_stack([shapes, kind * (1 + np.ptp(shapes, axis=0).sum())])
    nearest = KDTree(points).query(points, k=min(_NEAREST + 1, len(shapes)))[1][:, 1:]
    return (shapes[nearest] - shapes[:, None]) * (kind[nearest] == kind[:, None])[:, :, None]


def _moved(values: Array, measured: Array, by: Array, strict: Array, reach: int) -> Array:
    low, high = measured.min() / reach, float(measured.max()) * reach
    target = np.clip(values * np.exp(by), low, high)
    if values.dtype.kind == "f":
        return target
    # Keep the common divisor of the measured sizes and, where `strict`, this size's tile alignment.
    tile = np.gcd(values, max(tiles_of(measured), default=1))
    loose = np.minimum(tile, 1 << np.log2(np.maximum(values // 8, 1)).astype(np.int64))
    step = np.lcm(np.gcd.reduce(measured), np.where(strict, tile, loose))
    moved = values + np.round((target - values) / step).astype(np.int64) * step
    return np.where((moved >= low) & (moved <= high), moved, values)
