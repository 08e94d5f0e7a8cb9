"""A Gaussian process over problems by configurations, whose covariance is a product of one for each.

The product makes it cheap to predict, and to draw from the posterior, for whole matrices of cells. That is
what scikit-learn's Gaussian process cannot do: it would treat every cell as a point of its own.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, lapack
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from autotune.learn.data.columns import Array

# The prior medians of the variances: of what all problems share, of what changes smoothly between them, of
# what is one problem's own, of what is one configuration's own, and of the noise relative to `Cells.noise`.
_VARIANCES = (0.02, 0.02, 0.001, 0.01, 1.0)
# The prior medians of the inverse length scales.
_PROBLEM_SCALE, _CONFIGURATION_SCALE = 0.3, 0.5
# The variance of a problem's level, which is large because only differences within a problem are known.
_LEVEL = 0.1


@dataclass(frozen=True, eq=False)
class Cells:
    """Observations: for each, the row of its problem and of its configuration, its value and its variance."""

    problem: Array
    configuration: Array
    value: Array
    noise: Array

    def take(self, rows: Array) -> "Cells":
        return Cells(self.problem[rows], self.configuration[rows], self.value[rows], self.noise[rows])


class Kernel:
    """Matern 3/2 covariances, with a length scale for each coordinate. `logs` are all its hyperparameters."""

    def __init__(self, logs: Array, problem_width: int) -> None:
        self.logs, values = logs, np.exp(logs)
        self.shared, self.smooth, self.own_problem, self.own_configuration, self.noise = values[:5]
        self.problem_scales, self.configuration_scales = np.split(values[5:], [problem_width])

    @classmethod
    def prior(cls, problem_width: int, configuration_width: int) -> "Kernel":
        scales = [_PROBLEM_SCALE] * problem_width + [_CONFIGURATION_SCALE] * configuration_width
        return cls(np.log([*_VARIANCES, *scales]), problem_width)

    def problems(self, first: Array, second: Array) -> Array:
        distance = _distance(first, second, self.problem_scales)
        return self.shared + self.smooth * _matern(distance) + self.own_problem * (distance == 0)

    def configurations(self, first: Array, second: Array) -> Array:
        distance = _distance(first, second, self.configuration_scales)
        return _matern(distance) + self.own_configuration * (distance == 0)

    def fitted(self, problems: Array, configurations: Array, cells: Cells, steps: int) -> "Kernel":
        """Return the most probable kernel given the cells, under a log-normal prior, starting from this."""
        problems, problem = _used(problems, cells.problem)
        configurations, configuration = _used(configurations, cells.configuration)
        width, count = problems.shape[1], len(cells.value)
        prior = Kernel.prior(width, configurations.shape[1]).logs
        by_problem, by_configuration = (
            csr_array((np.ones(count), (each, np.arange(count)))) for each in (problem, configuration)
        )
        level = _LEVEL * (problem[:, None] == problem)

        def loss(logs: Array) -> tuple[float, Array]:
            kernel = Kernel(logs, width)
            first = kernel.problems(problems, problems)[problem][:, problem]
            second = kernel.configurations(configurations, configurations)[configuration][:, configuration]
            covariance = first * second + level
            covariance[np.diag_indices(count)] += kernel.noise * cells.noise
            factor = cholesky(covariance, lower=True, overwrite_a=True, check_finite=False)
            solution, inverse = cho_solve((factor, True), cells.value), lapack.dpotri(factor, lower=1)[0]
            # The derivative by each entry of the covariance, and then of its two factors.
            slope = (inverse + np.tril(inverse, -1).T - np.outer(solution, solution)) / 2
            of_first = by_problem @ (by_problem @ (slope * second)).T
            of_second = by_configuration @ (by_configuration @ (slope * first)).T
            smooth, own, scales = _slopes(of_first, problems, kernel.problem_scales)
            _, own_second, scales_second = _slopes(of_second, configurations, kernel.configuration_scales)
            variances = [of_first.sum(), smooth, own, own_second, np.diag(slope) @ cells.noise]
            gradient = np.concatenate([np.exp(logs[:5]) * variances, kernel.smooth * scales, scales_second])
            misfit = cells.value @ solution / 2 + np.log(np.diag(factor)).sum()
            return misfit + np.square(logs - prior).sum() / 2, gradient + logs - prior

        bounds = np.column_stack([prior - 5, prior + 4])
        found = minimize(loss, self.logs, jac=True, bounds=bounds, options={"maxfun": steps})
        return Kernel(found.x, width)


class Posterior:
    """The process, given some cells. `problems` and `configurations` have a row of coordinates for each."""

    def __init__(self, kernel: Kernel, problems: Array, configurations: Array, cells: Cells) -> None:
        self._kernel, self._noise = kernel, kernel.noise * cells.noise
        self._problems, self._problem = _used(problems, cells.problem)
        self._configurations, self._configuration = _used(configurations, cells.configuration)
        rows, columns = self._problem, self._configuration
        covariance = kernel.problems(self._problems, self._problems)[rows][:, rows]
        covariance *= kernel.configurations(self._configurations, self._configurations)[columns][:, columns]
        np.add(covariance, _LEVEL, out=covariance, where=rows[:, None] == rows)
        covariance[np.diag_indices(len(rows))] += self._noise
        self._factor = cho_factor(covariance.T, overwrite_a=True, check_finite=False)
        self._weights = self._solve(cells.value[None])

    def mean(self, problems: Array, configurations: Array) -> Array:
        """Return problems by configurations, without the problems' levels."""
        return self._predict(self._weights, problems, configurations)[0]

    def errors(self, problems: Array, configurations: Array, count: int, rng: np.random.Generator) -> Array:
        """Return `count` joint draws of the truth minus `mean`, by Matheron's rule."""
        first, rows = _prior_factor(self._kernel.problems, self._problems, problems)
        second, columns = _prior_factor(self._kernel.configurations, self._configurations, configurations)
        prior = first @ rng.standard_normal((count, len(first), len(second)), dtype=np.float32) @ second.T
        seen = prior[:, rows[self._problem], columns[self._configuration]]
        seen += rng.normal(0, math.sqrt(_LEVEL), (count, len(self._problems)))[:, self._problem]
        seen += rng.normal(size=seen.shape) * np.sqrt(self._noise)
        asked = prior[:, rows[len(self._problems) :]][:, :, columns[len(self._configurations) :]]
        return asked - self._predict(self._solve(seen), problems, configurations)

    def _solve(self, values: Array) -> Array:
        weights = np.zeros((len(values), len(self._problems), len(self._configurations)), dtype=np.float32)
        solution = cho_solve(self._factor, values.T, check_finite=False).T
        weights[:, self._problem, self._configuration] = solution
        return weights

    def _predict(self, weights: Array, problems: Array, configurations: Array) -> Array:
        first = self._kernel.problems(problems, self._problems).astype(np.float32)
        second = self._kernel.configurations(self._configurations, configurations).astype(np.float32)
        return first @ weights @ second


def _used(points: Array, rows: Array) -> tuple[Array, Array]:
    """Return the points that `rows` name, and `rows` as indices into those."""
    used, codes = np.unique(rows, return_inverse=True)
    return points[used], codes


def _distance(first: Array, second: Array, scales: Array) -> Array:
    return math.sqrt(3) * cdist(first * scales, second * scales)


def _matern(distance: Array) -> Array:
    return (1 + distance) * np.exp(-distance)


def _slopes(slope: Array, points: Array, scales: Array) -> tuple[float, float, Array]:
    """From the derivative by a covariance, return those by its smooth and own variance, and by log scales."""
    distance, scaled = _distance(points, points, scales), points * scales
    pull = slope * np.exp(-distance)
    by_scale = -6 * ((pull.sum(axis=1)[:, None] * scaled - pull @ scaled) * scaled).sum(axis=0)
    return (slope * _matern(distance)).sum(), slope[distance == 0].sum(), by_scale


def _prior_factor(
    covariance: Callable[[Array, Array], Array], seen: Array, asked: Array
) -> tuple[Array, Array]:
    """Return the Cholesky factor over the distinct points of both sets, and each point's row in it."""
    points, rows = np.unique(np.concatenate([seen, asked]), axis=0, return_inverse=True)
    return cholesky(covariance(points, points), lower=True).astype(np.float32), rows.ravel()
