"""Data augmentation: new problems near the measured ones, for the time model to label."""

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
# A deep model holds further out, so it labels this many times the problems, with steps as much longer.
_DEEP = 1.6
# The share of problems that also move at random, which reaches the corners of the measured range.
_OUTLIER_SHARE = 0.1
_OUTLIER_WEIGHT = 0.3


@dataclass(frozen=True, eq=False)
class Augmentation:
    problems: Columns
    weight: Array
    # The measured problem that each one started from.
    source: Array


def augment(measurements: Measurements, effort: float, *, fill: bool, deep: bool = False) -> Augmentation:
    """Return measured problems with perturbed shapes. With `fill`, also fill holes in the other axes."""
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
        if fill
        and group_ids([group, codes := group_ids([column], len(group))], len(group)).max() > 1.5 * group.max()
    }
    grid = (int(group.max()) + 1) * math.prod(int(codes.max()) + 1 for codes in swept.values())
    holes = np.flatnonzero(rng.random(count) < min(0.7, 1 - len(measurements) / grid))
    for name, codes in swept.items():
        # Another problem's value on this axis, with the weight that goes with the value.
        typical = np.bincount(codes, measurements.weight) / np.bincount(codes) + 1e-9
        donors = rng.integers(len(measurements), size=len(holes))
        problems[name][holes] = measured[name][donors]
        weight[holes] *= typical[codes[donors]] / typical[codes[source[holes]]]

    sizes = [name for name in axes if measured[name].min() > 0]
    moved = [name for name in sizes if len(np.unique(measured[name])) >= _FEWEST_TO_MOVE]
    if moved:
        shape = shape_groups(measured, tuple(sizes))
        first = np.unique(shape, return_index=True)[1]
        shapes = np.log(np.column_stack([measured[name][first] for name in sizes]))
        nearest = KDTree(shapes).query(shapes, k=min(_NEAREST + 1, len(shapes)))[1][:, 1:]
        # A step is a random mix of the offsets to nearby shapes, so correlated sizes stay correlated.
        offsets = (shapes[nearest] - shapes[:, None])[shape[source]]
        steps = (
            offsets
            * rng.normal(
                0, more * _STRIDE * crowding**0.25 / math.sqrt(offsets.shape[1]), (*offsets.shape[:2], 1)
            )
        ).sum(axis=1)
        outliers = np.flatnonzero(rng.random(count) < _OUTLIER_SHARE * fill)
        steps[outliers] += rng.normal(0, 0.7 * shapes.std(axis=0), (len(outliers), len(sizes)))
        weight[outliers] *= _OUTLIER_WEIGHT
        strict = rng.random(count) < 0.5
        for name in moved:
            problems[name] = _moved(problems[name], measured[name], steps[:, sizes.index(name)], strict)
    return Augmentation(problems, weight, source)


def _moved(values: Array, measured: Array, by: Array, strict: Array) -> Array:
    target = np.clip(values * np.exp(by), measured.min(), measured.max())
    if values.dtype.kind == "f":
        return target
    # Keep the common divisor of the measured sizes and, where `strict`, this size's tile alignment.
    tile = np.gcd(values, max(tiles_of(measured), default=1))
    loose = np.minimum(tile, 1 << np.log2(np.maximum(values // 8, 1)).astype(np.int64))
    step = np.lcm(np.gcd.reduce(measured), np.where(strict, tile, loose))
    moved = values + np.round((target - values) / step).astype(np.int64) * step
    return np.where((moved >= measured.min()) & (moved <= measured.max()), moved, values)
