"""An Optuna sampler: expected improvement under a Gaussian process, among the points that are allowed.

Optuna's own Gaussian process needs PyTorch. Its TPE proposes points that are tried already or that break
`requires`, and learns too slowly from a few dozen trials a region.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState

from autotune.search.parameters.configurations import Point
from autotune.space.model import Param

_Array: TypeAlias = NDArray[Any]

# Distance is in steps along a parameter's list of values. A longer list than this is squeezed to it.
_LENGTH_SCALE = 4
_CATEGORY_STEPS = 2
# As a share of the variance of the values. It stands for timing noise and for what no neighbour predicts.
_NUGGET = 0.01
# Until this many trials have a value, points are spread out instead.
_FEWEST_VALUES = 4
_CANDIDATES = 2_000


class AllowedPointSampler(BaseSampler):
    """A parameter of a trial is a position in its list of values. No point is proposed twice."""

    def __init__(self, values: Mapping[str, Sequence[Param]], allowed: Sequence[Point], seed: int) -> None:
        self.distributions: dict[str, BaseDistribution] = {
            name: IntDistribution(0, len(each) - 1) for name, each in values.items()
        }
        self._allowed, self._rng = allowed, np.random.default_rng(seed)
        self._rows = {point: row for row, point in enumerate(allowed)}
        columns = [
            (at[:, None] == np.arange(len(each))) * _CATEGORY_STEPS / math.sqrt(2)
            if isinstance(each[0], str)
            else at[:, None] * min(1, _LENGTH_SCALE / max(len(each) - 1, 1))
            for at, each in zip(np.array(allowed).T, values.values(), strict=True)
        ]
        self._places = np.hstack(columns) / _LENGTH_SCALE

    def point(self, params: Mapping[str, int]) -> Point:
        return tuple(params[name] for name in self.distributions)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return self.distributions

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        trials = [each for each in study.get_trials(deepcopy=False) if each.number != trial.number]
        ended = [each for each in trials if each.state.is_finished()]
        running = [each for each in trials if not each.state.is_finished()]
        tried = np.array([self._rows[self.point(each.params)] for each in (*ended, *running)], dtype=int)
        left = self._rng.permutation(np.setdiff1d(np.arange(len(self._allowed)), tried))
        values = _values(ended)
        if len(values) < _FEWEST_VALUES or not values.std():
            left = left[:_CANDIDATES]
            score = self._rng.random(len(left)) / 5 - self._kernel(tried, left).max(axis=0, initial=0)
        else:
            if len(left) > _CANDIDATES:
                nearest = np.argsort(-self._kernel(tried[[values.argmin()]], left)[0], kind="stable")
                left = np.concatenate([left[: _CANDIDATES // 2], left[nearest[: _CANDIDATES // 2]]])
            score = self._improvement(tried, (values - values.mean()) / values.std(), left)
        return dict(zip(self.distributions, self._allowed[left[score.argmax()]], strict=True))

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        raise AssertionError(f"{param_name} is sampled together with the other parameters.")

    def _kernel(self, rows: _Array, columns: _Array) -> _Array:
        """Matérn 5/2."""
        a, b = self._places[rows], self._places[columns]
        squares = np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1) - 2 * a @ b.T
        distance = np.sqrt(5 * np.maximum(squares, 0))
        return (1 + distance + distance**2 / 3) * np.exp(-distance)

    def _improvement(self, tried: _Array, values: _Array, candidates: _Array) -> _Array:
        """`tried` ends with the running trials. They have no value yet, but take away the doubt near them."""
        whiten = np.linalg.inv(np.linalg.cholesky(self._kernel(tried, tried) + _NUGGET * np.eye(len(tried))))
        links, count = whiten @ self._kernel(tried, candidates), len(values)
        residuals = whiten[:count, :count] @ values
        spread = np.sqrt(np.maximum(1 - np.square(links).sum(axis=0), 1e-9) * np.square(residuals).mean())
        lead = (values.min() - residuals @ links[:count]) / spread
        chance = np.array([math.erfc(-each / math.sqrt(2)) / 2 for each in lead])
        return spread * (lead * chance + np.exp(-(lead**2) / 2) / math.sqrt(2 * math.pi))


def _values(trials: Sequence[FrozenTrial]) -> _Array:
    """A pruned trial is carried on as complete ones went on from its last step.

    A failure counts as an average trial: the best points often lie just beside those that do not compile.
    """
    complete = [each for each in trials if each.state == TrialState.COMPLETE]
    if not complete:
        return np.empty(0)
    drift = {
        step: statistics.fmean(each.values[0] - each.intermediate_values[step] for each in complete)
        for step in complete[0].intermediate_values
    }
    values = np.full(len(trials), np.nan)
    for at, trial in enumerate(trials):
        if trial.state != TrialState.FAIL and (step := trial.last_step) is not None:
            values[at] = trial.intermediate_values[step] + drift[step]
    return np.nan_to_num(values, nan=float(np.nanmean(values)))
