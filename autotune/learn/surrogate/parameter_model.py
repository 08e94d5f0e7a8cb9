"""A model of time that reads a problem's axes and a configuration's parameters together.

It predicts configurations that were never timed on a problem, and those that were never timed at all.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from autotune.learn.data.columns import Array, Columns, length
from autotune.learn.data.measurements import Measurements
from autotune.learn.surrogate.gaussian_process import Cells, Kernel, Posterior
from autotune.learn.surrogate.time_model import Prediction
from autotune.table.parameters import Params

# Log times further than this behind a problem's fastest are squeezed: how slow a loser is matters little.
_SQUEEZE = 0.25
# The standard deviation of a cell's noise, and what is added to it for each unit that it is behind.
_NOISE, _NOISE_BEHIND = 0.01, 0.22
# The cost grows with the cube of the cells, so beyond these counts a sample is used.
_MOST_CELLS, _MOST_PROBLEMS, _MOST_CELLS_FOR_KERNEL = 4_000, 500, 700
_MOST_VALUES, _STEPS = 24, 15
# With up to this many sizes, their products and ratios are coordinates too, at first of little weight.
_MOST_PAIRED, _PAIR_WEIGHT = 6, 0.06
DRAWS = 24
# A spread is that of the difference from the mean of this many of a problem's best configurations.
_REFERENCES = 8
# The process takes its kernel for certain, and does not know that the search left out what looked slow.
_OVERCONFIDENCE = 2.0


class Coordinates:
    """Places columns in space: a number by its logarithm, and each value of a category on its own axis."""

    def __init__(self, known: Columns, *, paired: bool = True) -> None:
        self._paired = paired
        self._values: dict[str, Array] = {}
        # The unit below which a number is taken linearly, and the length that is one unit of distance.
        self._scales: dict[str, tuple[float, float]] = {}
        for name, column in known.items():
            values, counts = np.unique(column, return_counts=True)
            if len(values) > 1 and column.dtype.kind == "U":
                self._values[name] = values[np.argsort(-counts, kind="stable")[:_MOST_VALUES]]
            elif len(values) > 1:
                unit = float(np.abs(values[values != 0]).min()) / (1 if 0 in values else 4)
                doublings = np.ptp(np.arcsinh(values / unit)) / math.log(2)
                self._scales[name] = (unit, 2 * math.log(2) * math.sqrt(doublings))

    def __call__(self, columns: Columns) -> Array:
        logs = [np.arcsinh(columns[name] / unit) for name, (unit, _) in self._scales.items()]
        sizes = [each / span for each, (_, span) in zip(logs, self._scales.values(), strict=True)]
        if self._paired and len(logs) <= _MOST_PAIRED:
            pairs = itertools.combinations(logs, 2)
            sizes += [_PAIR_WEIGHT * (a + sign * b) for a, b in pairs for sign in (1, -1)]
        one_hot = [0.5 * (columns[name][:, None] == values) for name, values in self._values.items()]
        return np.column_stack([np.empty((length(columns), 0)), *sizes, *one_hot])


def configuration_points(params: Sequence[Params]) -> Array:
    """Return each configuration's coordinates. Those with different sets of parameters lie far apart."""
    keys = sorted({key for each in params for key in each})
    columns = {"": np.array([" ".join(sorted(each)) for each in params])}
    for key in keys:
        given = [each[key] for each in params if key in each]
        if any(isinstance(value, str) for value in given):
            columns[key] = np.array([str(each.get(key, "")) for each in params])
        else:
            usual = sorted(given)[len(given) // 2]
            columns[key] = np.nan_to_num(np.array([each.get(key, usual) for each in params], dtype=float))
    points = Coordinates(columns, paired=False)(columns)
    # Variants with equal parameters must differ in something that these do not show.
    _, group, counts = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    twins = np.flatnonzero(counts[group.ravel()] > 1)
    if len(twins):
        offsets = np.zeros((len(points), 3))
        offsets[twins] = np.random.default_rng(0).normal(size=(len(twins), 3))
        points = np.hstack([points, offsets])
    return points


def observed(problem: Array, configuration: Array, log_time: Array) -> Cells:
    """Return the cells that the process is fitted to, without the problems that have only one."""
    least = np.full(problem.max(initial=0) + 1, np.inf)
    np.minimum.at(least, problem, log_time)
    value = _SQUEEZE * np.log1p((log_time - least[problem]) / _SQUEEZE)
    cells = Cells(problem, configuration, value, _NOISE**2 + (_NOISE_BEHIND * value) ** 2)
    compared = np.bincount(problem)[problem] > 1
    return cells.take(compared) if compared.any() else cells


def fit_kernel(
    problems: Array, configurations: Array, cells: Cells, start: Kernel | None = None, effort: float = 1.0
) -> Kernel:
    """Learn which axes and parameters matter, from the cells of some of the problems."""
    rng = np.random.default_rng(0)
    # No problem may take the whole sample, or nothing would be learnt about the axes.
    crowded = _ranks(cells.problem, rng) // max(_MOST_CELLS_FOR_KERNEL // 12, 1)
    rows = np.lexsort((rng.permutation(len(problems))[cells.problem], crowded))
    rows = rows[: math.ceil(_MOST_CELLS_FOR_KERNEL * effort ** (1 / 4))]
    steps = _STEPS if start else round(_STEPS * (1 + effort))
    start = start or Kernel.prior(problems.shape[1], configurations.shape[1])
    return start.fitted(problems, configurations, cells.take(rows), steps)


def sample_of(cells: Cells, effort: float = 1.0) -> Cells:
    """Return as many cells as can be solved for quickly, with some of every configuration."""
    rng, problems = np.random.default_rng(0), np.unique(cells.problem)
    cells = cells.take(np.isin(cells.problem, rng.permutation(problems)[:_MOST_PROBLEMS]))
    order = np.lexsort((rng.random(len(cells.value)), _ranks(cells.configuration, rng) > 1))
    return cells.take(np.sort(order[: math.ceil(_MOST_CELLS * effort ** (1 / 3))]))


def _ranks(group: Array, rng: np.random.Generator) -> Array:
    """Number the members of each group from 0, in a random order."""
    order, ranks = np.lexsort((rng.random(len(group)), group)), np.empty(len(group), dtype=np.int64)
    ranks[order] = np.arange(len(group)) - np.searchsorted(group[order], group[order])
    return ranks


class ParameterModel:
    """Stands in for `TimeModel` where most cells have no time. It answers only for variants that have one."""

    def __init__(self, measurements: Measurements, params: Sequence[Params], effort: float = 1.0) -> None:
        self.variants, self._timed = measurements.variants, measurements.timed.any(axis=0)
        self._coordinates = Coordinates(measurements.problems)
        problems = self._coordinates(measurements.problems)
        self._configurations = configuration_points(params)[self._timed]
        log_time = measurements.log_time[:, self._timed]
        rows, columns = np.nonzero(~np.isnan(log_time))
        cells = sample_of(observed(rows, columns, log_time[rows, columns]), effort)
        kernel = fit_kernel(problems, self._configurations, cells, effort=effort)
        self._posterior = Posterior(kernel, problems, self._configurations, cells)

        # Any other problem is given the spread of the nearest of these.
        fitted = problems[np.unique(cells.problem)]
        self._scaled = lambda points: np.column_stack([points * kernel.problem_scales, np.zeros(len(points))])
        self._nearest = KDTree(self._scaled(fitted))
        errors = self._posterior.errors(fitted, self._configurations, DRAWS, np.random.default_rng(0))
        best = self._posterior.mean(fitted, self._configurations).argsort(axis=1)[None, :, :_REFERENCES]
        errors -= np.take_along_axis(errors, best, axis=2).mean(axis=2, keepdims=True)
        self._spread = np.sqrt(np.square(errors).mean(axis=0))

    def predict(self, problems: Columns, *, with_spread: bool = True) -> Prediction:
        points = self._coordinates(problems)
        log_time, spread = np.zeros((2, len(points), len(self.variants)))
        mean = self._posterior.mean(points, self._configurations)
        stretch = np.exp((mean - mean.min(axis=1, keepdims=True)) / _SQUEEZE)
        log_time[:, self._timed], log_time[:, ~self._timed] = _SQUEEZE * (stretch - 1), np.nan
        if with_spread:
            spread[:, self._timed] = (
                _OVERCONFIDENCE * stretch * self._spread[self._nearest.query(self._scaled(points))[1]]
            )
        return Prediction(log_time, spread)
