"""Which configurations to compile, and where to time them: expected improvement under the parameter model.

Problems and configurations are indices here. Expectations are means over joint draws from the posterior, so
a greedy choice of several does not take near copies of one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from autotune.learn.data.columns import Array
from autotune.learn.surrogate.gaussian_process import Cells, Kernel, Posterior
from autotune.learn.surrogate.parameter_model import DRAWS

# Of the untried configurations, the mean is predicted for the first count, and draws are made for the second.
_MOST_PREDICTED, _MOST_DRAWN = 10_000, 400
# The problems over which a new configuration's gain is summed.
_MOST_JUDGES = 32

# The share of the visits that include the predicted winner of some other problem.
_CONTRAST_SHARE = 0.8
# The variance of what a configuration's neighbours cannot say about whether it fails.
_FAILURE_NOISE = 0.1
_MOST_FAILURES_FITTED = 1_000


@dataclass(frozen=True, eq=False)
class CellStatus:
    """The state of the cells of some problems. The masks are problems by configurations."""

    problems: Array
    weight: Array
    # The cells that may run and have not failed, and those of them that have a time or wait for one.
    usable: Array
    taken: Array


class Acquisition:
    """One round's draws from the posterior.

    `chosen` marks the configurations that have been asked for. `failures` is the share of each one's cells
    that failed, or NaN if it has none.
    """

    def __init__(
        self,
        kernel: Kernel,
        problems: Array,
        configurations: Array,
        cells: Cells,
        status: CellStatus,
        chosen: Array,
        failures: Array,
        rng: np.random.Generator,
    ) -> None:
        self._rng, self._weight = rng, status.weight
        posterior, asked = Posterior(kernel, problems, configurations, cells), problems[status.problems]
        self._judges = rng.permutation(len(asked))[:_MOST_JUDGES]
        untried = rng.permutation(np.flatnonzero(~chosen & status.usable.any(axis=0)))[:_MOST_PREDICTED]
        if len(untried) > _MOST_DRAWN:
            mean = posterior.mean(asked[self._judges], configurations[untried])
            place = np.where(status.usable[self._judges][:, untried], mean, np.inf).argsort().argsort()
            # Half are among the best on some problem, and half are there by chance.
            promising = np.argsort(place.min(axis=0), kind="stable")[: _MOST_DRAWN // 2]
            untried = np.union1d(untried[promising], untried[: _MOST_DRAWN // 2])
        self._columns = columns = np.union1d(np.flatnonzero(chosen & status.usable.any(axis=0)), untried)
        self._usable, self._taken = status.usable[:, columns], status.taken[:, columns]
        self._chosen = chosen[columns]
        # A cell that cannot run is far behind in every draw.
        self._mean = np.where(self._usable, posterior.mean(asked, configurations[columns]), np.float32(10))
        self._draws = self._mean + posterior.errors(asked, configurations[columns], DRAWS, rng) * self._usable
        self._success = _chance_of_success(configurations, failures, columns, rng)
        self._leaders = np.where(self._success > 0.5, self._mean, np.inf).argmin(axis=1)

    def new_configurations(self, count: int) -> Iterator[tuple[int, int]]:
        """Yield untried configurations, each with the row of the problem on which it promises most."""
        draws, weight = self._draws[:, self._judges], self._weight[self._judges].astype(np.float32)
        best = draws.min(axis=2, where=self._chosen, initial=1, keepdims=True)
        for _ in range(min(count, int((~self._chosen).sum()))):
            gain = weight @ np.maximum(best - draws, 0).mean(axis=0) + 1e-9 / (
                1 + self._mean.min(axis=0) ** 2
            )
            column = int(np.where(self._chosen, -1, gain * self._success).argmax())
            lead = self._draws.min(axis=2, where=self._chosen, initial=1) - self._draws[:, :, column]
            promise = self._weight * np.maximum(lead, 0).mean(axis=0) + 1e-9 * lead.mean(axis=0)
            row = int(np.where(self._usable[:, column], promise, -np.inf).argmax())
            best, self._chosen[column] = np.minimum(best, draws[:, :, [column]]), True
            yield int(self._columns[column]), row

    def rows_by_expected_regret(self) -> list[int]:
        """Return the problems' rows, roughly by what taking the predicted winner is expected to lose."""
        leader = np.where(self._chosen, self._mean, np.inf).argmin(axis=1)
        best = self._draws.min(axis=2, where=self._chosen, initial=10)
        regret = (self._draws[:, np.arange(len(leader)), leader] - best).mean(axis=0).clip(1e-9)
        priority = np.log(self._weight * regret) + self._rng.gumbel(size=len(regret))
        return np.argsort(-priority).tolist()

    def visit(
        self, row: int, count: int, given: Sequence[int], eligible: Array, *, for_table: bool
    ) -> list[int]:
        """Return `given` and further eligible configurations to time on a problem, up to `count` in all.

        `for_table` says that a table will be fitted to these very cells, which it is not to those of trials.
        """
        draws, mean = self._draws[:, row], self._mean[row]
        taken = self._taken[row] | np.isin(self._columns, given)
        candidates, found = self._usable[row] & eligible[self._columns], list(given)
        leader = np.where(candidates & (self._success > 0.5), mean, np.inf).argmin()
        # A table stretches a winner over other problems, so the results must also show where it loses.
        contrast = (
            self._rng.choice(self._leaders) if for_table and self._rng.random() < _CONTRAST_SHARE else leader
        )
        while len(found) < count and (left := candidates & ~taken).any():
            if left[leader]:
                column = leader
            elif left[contrast]:
                column = contrast
            else:
                best = draws.min(axis=1, where=taken, initial=10, keepdims=True)
                gain = np.maximum(best - draws, 0).mean(axis=0) * self._success + 1e-6 * (
                    self._success - mean
                )
                column = np.where(left, gain, -np.inf).argmax()
            taken[column] = True
            found.append(int(self._columns[column]))
        return found


def _chance_of_success(points: Array, failures: Array, columns: Array, rng: np.random.Generator) -> Array:
    """Predict from its neighbours whether a configuration runs. The best often lie beside those that fail."""
    tried = rng.permutation(np.flatnonzero(~np.isnan(failures)))[:_MOST_FAILURES_FITTED]
    if not failures[tried].any():
        return np.ones(len(columns))
    covariance = Kernel.prior(0, points.shape[1]).configurations
    known = covariance(2 * points[tried], 2 * points[tried]) + _FAILURE_NOISE * np.eye(len(tried))
    predicted = covariance(2 * points[columns], 2 * points[tried]) @ np.linalg.solve(known, failures[tried])
    return np.clip(1 - np.where(np.isnan(failures[columns]), predicted, failures[columns]), 0.01, 1)
