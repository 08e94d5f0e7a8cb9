"""Problems like the measured ones, for the time model to label."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from autotune.learn.data.columns import Array, Columns, group_ids, take, tiles_of
from autotune.learn.data.measurements import Measurements
from autotune.learn.data.shape_groups import families, family_axes

# An axis with fewer values is a switch, with nothing in between.
_FEWEST_TO_MOVE = 4
_NEAREST = 8
# The length of a step among this many shapes, as a share of the way to a nearby one. Among more shapes, which
# lie closer, steps are longer in those terms.
_STRIDE = 0.4
_SOME_SHAPES = 20
# The most problems made for that many shapes, for any number, and for each measured problem.
_MOST = 12_000
_MOST_OF_ALL = 60_000
_MOST_EACH = 8
_FEWEST = 2_500
# The share of problems that also move at random, which reaches the corners of the measured range.
_STRAYS = 0.1
_STRAY_WEIGHT = 0.3


@dataclass(frozen=True, eq=False)
class Neighbours:
    problems: Columns
    weight: Array
    # The measured problem that each one started from.
    source: Array


def neighbours(measurements: Measurements, effort: float, *, fill: bool) -> Neighbours:
    """Measured problems with their shapes moved. With `fill`, holes in the grid of the other axes too."""
    rng, measured = np.random.default_rng(0), measurements.problems
    shape_axes = family_axes(measured)
    family = families(measured, shape_axes)
    crowding = max(1.0, (family.max() + 1) / _SOME_SHAPES)
    most = min(_MOST * crowding ** (1 / 3), _MOST_OF_ALL)
    count = math.ceil(np.clip(_MOST_EACH * len(measurements), _FEWEST, most) * math.sqrt(effort))
    source = np.resize(rng.permutation(len(measurements)), count)
    problems, weight = take(measured, source), measurements.weight[source]

    swept = {
        name: codes
        for name, column in measured.items()
        if fill
        and group_ids([family, codes := group_ids([column], len(family))], len(family)).max()
        > 1.5 * family.max()
    }
    grid = (int(family.max()) + 1) * math.prod(int(codes.max()) + 1 for codes in swept.values())
    holes = np.flatnonzero(rng.random(count) < min(0.7, 1 - len(measurements) / grid))
    for name, codes in swept.items():
        # Another problem's value on this axis, with the weight that goes with the value.
        typical = np.bincount(codes, measurements.weight) / np.bincount(codes) + 1e-9
        donors = rng.integers(len(measurements), size=len(holes))
        problems[name][holes] = measured[name][donors]
        weight[holes] *= typical[codes[donors]] / typical[codes[source[holes]]]

    sizes = [name for name in shape_axes if measured[name].min() > 0]
    moved = [name for name in sizes if len(np.unique(measured[name])) >= _FEWEST_TO_MOVE]
    if moved:
        shape = families(measured, tuple(sizes))
        first = np.unique(shape, return_index=True)[1]
        shapes = np.log(np.column_stack([measured[name][first] for name in sizes]))
        nearest = KDTree(shapes).query(shapes, k=min(_NEAREST + 1, len(shapes)))[1][:, 1:]
        # Steps are mixed from the ways to nearby shapes, so that sizes which go together stay together.
        ways = (shapes[nearest] - shapes[:, None])[shape[source]]
        steps = (
            ways * rng.normal(0, _STRIDE * crowding**0.25 / math.sqrt(ways.shape[1]), (*ways.shape[:2], 1))
        ).sum(axis=1)
        strays = np.flatnonzero(rng.random(count) < _STRAYS * fill)
        steps[strays] += rng.normal(0, 0.7 * shapes.std(axis=0), (len(strays), len(sizes)))
        weight[strays] *= _STRAY_WEIGHT
        strict = rng.random(count) < 0.5
        for name in moved:
            problems[name] = _moved(problems[name], measured[name], steps[:, sizes.index(name)], strict)
    return Neighbours(problems, weight, source)


def _moved(values: Array, measured: Array, by: Array, strict: Array) -> Array:
    target = np.clip(values * np.exp(by), measured.min(), measured.max())
    if values.dtype.kind == "f":
        return target
    # Whole steps keep what divides every measured size, and where `strict`, the tile that divides this one.
    tile = np.gcd(values, max(tiles_of(measured), default=1))
    loose = np.minimum(tile, 1 << np.log2(np.maximum(values // 8, 1)).astype(np.int64))
    step = np.lcm(np.gcd.reduce(measured), np.where(strict, tile, loose))
    moved = values + np.round((target - values) / step).astype(np.int64) * step
    return np.where((moved >= measured.min()) & (moved <= measured.max()), moved, values)
