"""A model of each variant's relative time on any problem.

Every problem has an unknown level of its own, so only ratios within a problem are fitted, and problems
with different variants measured still agree. A quadratic in the logarithms of the sizes carries the trend
between and beyond the measured shapes. Boosted trees then add the steps that it cannot follow. For
sparse results, a deep fit averages that with neural networks, which err in other places.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from sklearn.tree import ExtraTreeRegressor
from threadpoolctl import threadpool_limits

from autotune.learn.data.columns import Array, Columns, length, take
from autotune.learn.data.measurements import Measurements, summarise
from autotune.learn.surrogate.encoding import Encoding
from autotune.learn.surrogate.network import Network
from autotune.learn.surrogate.trend import Trend
from autotune.results.model import Results

_MOST_PROBLEMS = 20_000
_ROWS_A_ROUND = 3_000
# A deep tree is shaped on this many random projections of the variants' residuals, which is much quicker.
_SKETCH = 20
# The networks' share in a prediction.
_NETWORK_SHARE = 0.75


@dataclass(frozen=True)
class _Boosting:
    rounds: int
    rate: float
    depth: int
    # A cell this far behind the winner, in log time, counts half: how slow a loser is matters little.
    far_behind: float
    most_problems: int


_USUAL = _Boosting(rounds=40, rate=0.25, depth=8, far_behind=1.0, most_problems=_MOST_PROBLEMS)
_DEEP = _Boosting(rounds=100, rate=0.15, depth=14, far_behind=0.5, most_problems=150_000)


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
    def __init__(
        self, measurements: Measurements, effort: float = 1.0, *, deep: bool = False, networks: bool = False
    ) -> None:
        """A `deep` model has more and deeper trees. It and `networks` take hundreds of shapes to pay."""
        self.variants = measurements.variants
        self._untimed = ~measurements.timed.any(axis=0)
        self._encoding = Encoding(measurements.problems)
        boosting, rng = _DEEP if deep else _USUAL, np.random.default_rng(0)
        # A problem with one time says nothing about ratios.
        rows = rng.permutation(np.flatnonzero(measurements.timed.sum(axis=1) > 1))[: boosting.most_problems]
        some, rows = np.sort(rows[:_MOST_PROBLEMS]), np.sort(rows)

        def weights(behind: Array) -> Array:
            return np.nan_to_num(1 / (1 + (behind / boosting.far_behind) ** 2))

        behind = measurements.log_regret[some]
        with threadpool_limits(1):
            basis = self._encoding.basis(take(measurements.problems, some))
            self._trend = Trend(basis, np.nan_to_num(behind), weights(behind))
        self._steps: list[tuple[ExtraTreeRegressor, Array]] = []
        self._networks: list[Network] = []
        if len(rows) < 2:
            return

        # Boosting works on the list of timed cells, which in sparse results is a small part of the matrix.
        problems, (row, variant) = take(measurements.problems, rows), np.nonzero(measurements.timed[rows])
        behind = measurements.log_regret[rows[row], variant]
        error = behind - self.predict(problems, with_spread=False).log_time[row, variant]
        weight, width = weights(behind), len(self.variants)
        blocks = np.array_split(np.arange(len(rows)), len(rows) // _MOST_PROBLEMS + 1)
        inputs = np.concatenate([self._encoding.inputs(take(problems, each)) for each in blocks])
        total = np.bincount(row, weight)
        starts = np.searchsorted(row, np.arange(len(rows) + 1))
        rounds = math.ceil(boosting.rounds * math.sqrt(effort))
        rate = min(0.5, boosting.rate * boosting.rounds / rounds)
        for seed in range(rounds):
            residual = (error - (np.bincount(row, error * weight) / total)[row]) * weight
            tree = ExtraTreeRegressor(
                max_depth=boosting.depth, min_samples_leaf=3, max_features=0.7, random_state=seed
            )
            sample = rng.permutation(len(rows))[:_ROWS_A_ROUND]
            target = csr_array((residual, variant, starts), shape=(len(rows), width))[sample].toarray()
            if deep and width > _SKETCH:
                target = target @ rng.normal(size=(width, _SKETCH))
            cell = tree.fit(inputs[sample], target).apply(inputs, check_input=False)[row] * width + variant
            sums, mass = (np.bincount(cell, e, tree.tree_.node_count * width) for e in (residual, weight))
            step = rate * sums / (mass + 1)
            error -= step[cell]
            self._steps.append((tree, step.reshape(-1, width)))
        if networks:
            inputs, log_time = self._encoding.network_inputs(problems), measurements.log_time[rows]
            weight = weights(measurements.log_regret[rows])
            # With more problems a network takes longer, and depends less on its seed.
            seeds = range(2 if len(rows) <= _MOST_PROBLEMS else 1)
            with threadpool_limits(1):
                self._networks = [Network(inputs, log_time, weight, seed) for seed in seeds]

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
                if self._networks:
                    inputs = self._encoding.network_inputs(some)
                    smooth = np.mean([each.predict(inputs) for each in self._networks], axis=0)
                    mean += _NETWORK_SHARE * (smooth - mean)
                log_time[rows] = mean
        log_time[:, self._untimed] = np.nan
        return Prediction(log_time, spread)
