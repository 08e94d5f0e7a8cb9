"""A model of each variant's relative time on any problem.

Every problem has an unknown level of its own, so only ratios within a problem are fitted, and problems
with different variants measured still agree. A quadratic in the logarithms of the sizes carries the trend
between and beyond the measured shapes. Boosted trees then add the steps that it cannot follow.
"""

import math
from dataclasses import dataclass

import numpy as np
from sklearn.tree import ExtraTreeRegressor
from threadpoolctl import threadpool_limits

from autotune.learn.data.columns import Array, Columns, length, take
from autotune.learn.data.measurements import Measurements, summarise
from autotune.learn.surrogate.encoding import Encoding
from autotune.learn.surrogate.trend import Trend, centred
from autotune.results.model import Results

_MOST_PROBLEMS = 20_000
_ROUNDS = 40
_RATE = 0.25
_DEPTH = 8
_ROWS_A_ROUND = 3_000
# A cell this far behind the winner, in log time, counts half: how slow a loser is matters little.
_FAR_BEHIND = 1.0


@dataclass(frozen=True, eq=False)
class Prediction:
    """Problems by variants. Only differences within a problem have a meaning."""

    # NaN for a variant that has no time at all. The model knows nothing of `requires`.
    log_time: Array
    # The standard deviation of `log_time`, which grows with the distance from the variant's measurements.
    spread: Array


def fit_time_model(results: Results) -> "TimeModel":
    """Fit a model to any results, however few cells they hold."""
    return TimeModel(summarise(results))


class TimeModel:
    def __init__(self, measurements: Measurements, effort: float = 1.0) -> None:
        self.variants = measurements.variants
        self._untimed = ~measurements.timed.any(axis=0)
        self._encoding = Encoding(measurements.problems)
        rng = np.random.default_rng(0)
        # A problem with one time says nothing about ratios.
        rows = np.sort(rng.permutation(np.flatnonzero(measurements.timed.sum(axis=1) > 1))[:_MOST_PROBLEMS])
        problems, behind = take(measurements.problems, rows), measurements.log_regret[rows]
        weight = np.nan_to_num(1 / (1 + (behind / _FAR_BEHIND) ** 2))
        target = np.nan_to_num(behind)
        with threadpool_limits(1):
            basis = self._encoding.basis(problems)
            self._trend = Trend(basis, target, weight)
            fitted = self._trend.mean(basis)
        self._steps: list[tuple[ExtraTreeRegressor, Array]] = []
        inputs = self._encoding.inputs(problems)
        rounds = math.ceil(_ROUNDS * math.sqrt(effort))
        rate = min(0.5, _RATE * _ROUNDS / rounds)
        for seed in range(rounds if len(rows) > 1 else 0):
            residual = centred(target - fitted, weight) * weight
            tree = ExtraTreeRegressor(
                max_depth=_DEPTH, min_samples_leaf=3, max_features=0.7, random_state=seed
            )
            sample = rng.permutation(len(rows))[:_ROWS_A_ROUND]
            leaf = tree.fit(inputs[sample], residual[sample]).apply(inputs, check_input=False)
            sums, mass = (
                np.column_stack([np.bincount(leaf, column, tree.tree_.node_count) for column in each.T])
                for each in (residual, weight)
            )
            step = rate * sums / (mass + 1)
            fitted += step[leaf]
            self._steps.append((tree, step))

    def predict(self, problems: Columns, *, with_spread: bool = True) -> Prediction:
        """Predict relative log times. The spread is slow with many variants; without it, it is zero."""
        log_time, spread = np.zeros((2, length(problems), len(self.variants)))
        with threadpool_limits(1):
            for start in range(0, len(log_time), _MOST_PROBLEMS):
                rows = np.arange(start, min(start + _MOST_PROBLEMS, len(log_time)))
                some = take(problems, rows)
                basis = self._encoding.basis(some)
                mean = self._trend.mean(basis)
                if with_spread:
                    spread[rows] = self._trend.spread(basis)
                inputs = self._encoding.inputs(some)
                for tree, step in self._steps:
                    mean += step.take(tree.apply(inputs, check_input=False), axis=0)
                log_time[rows] = mean
        log_time[:, self._untimed] = np.nan
        return Prediction(log_time, spread)
