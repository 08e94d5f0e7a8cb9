"""The search of one template in one region: expected improvement under a Gaussian process, with pruning."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from autotune.learn.data.columns import Array
from autotune.search.parameters.configurations import Configurations, Point

# A trial goes on to the next probe only if it is ahead of the slowest quarter of the complete trials.
_PRUNING_PERCENTILE, _FEWEST_TO_PRUNE = 75, 5
# Distance is in steps along a parameter's list of values. A list longer than the length scale is squeezed.
_LENGTH_SCALE, _CATEGORY_STEPS = 4, 2
# The share of the variance that stands for timing noise and for what no neighbour predicts.
_NUGGET = 0.01
# Until this many trials have ended, proposals are only spread out.
_FEWEST_VALUES = 4
_KERNEL = Matern(_LENGTH_SCALE, "fixed", nu=2.5)


class RegionStudy:
    """A trial's value is its mean log time over the region's probes. No point is proposed twice."""

    def __init__(self, configurations: Configurations, region: int, seed: int) -> None:
        self.probes, self._points = configurations.regions[region].probes, configurations.allowed[region]
        self.allowed = {point: row for row, point in enumerate(self._points)}
        # The values of the trials that were timed on every probe.
        self.values: dict[Point, float] = {}
        # The log times of each trial that has ended: fewer than the probes if it was pruned or failed.
        self._ended: dict[Point, Sequence[float]] = {}
        self._rng = np.random.default_rng(seed)
        self._places = np.hstack(
            [
                (at[:, None] == np.arange(len(each))) * _CATEGORY_STEPS / math.sqrt(2)
                if isinstance(each[0], str)
                else at[:, None] * min(1, _LENGTH_SCALE / max(len(each) - 1, 1))
                for at, each in zip(np.array(self._points).T, configurations.values.values(), strict=True)
            ]
        )

    def propose(self, pending: Sequence[Point]) -> Point | None:
        """Return the next point to try, away from the `pending` ones, or None if all have been tried."""
        tried = [self.allowed[each] for each in (*self._ended, *pending) if each in self.allowed]
        left = self._rng.permutation(np.setdiff1d(np.arange(len(self._points)), tried))
        if not len(left):
            return None
        known, new = self._places[tried], self._places[left]
        if len(self._ended) < _FEWEST_VALUES or not self.values or not (values := self._estimates()).std():
            score = self._rng.random(len(left)) / 5 - _KERNEL(known, new).max(axis=0, initial=0)
        else:
            values = (values - values.mean()) / values.std()
            model = _fit(known[: len(values)], values)
            # The spread needs no values, so pending trials already reduce it around them.
            spread = _fit(known, np.zeros(len(known))).predict(new, return_std=True)[1] + 1e-9
            spread *= math.sqrt(values @ model.alpha_ / len(values))
            lead = (values.min() - model.predict(new)) / spread
            score = spread * (lead * norm.cdf(lead) + norm.pdf(lead))
        return self._points[left[score.argmax()]]

    def should_prune(self, log_times: Sequence[float]) -> bool:
        """Return whether a trial with these times on the first probes is too slow to go on."""
        peers = [sum(self._ended[point][: len(log_times)]) for point in self.values]
        limit = np.percentile(peers, _PRUNING_PERCENTILE) if len(peers) >= _FEWEST_TO_PRUNE else math.inf
        return bool(sum(log_times) > limit)

    def end(self, point: Point, log_times: Sequence[float], *, failed: bool) -> None:
        self._ended[point] = () if failed else log_times
        if len(self._ended[point]) == len(self.probes):
            self.values[point] = float(np.mean(log_times))

    def _estimates(self) -> Array:
        """Return a value for each ended trial, relative to the mean of the complete ones.

        A failure counts as average, because the best points often lie beside those that do not compile.
        """
        usual = np.mean([self._ended[point] for point in self.values], axis=0)
        values = [np.mean(each - usual[: len(each)]) if each else np.nan for each in self._ended.values()]
        return np.nan_to_num(values, nan=float(np.nanmean(values)))


def _fit(places: Array, values: Array) -> GaussianProcessRegressor:
    return GaussianProcessRegressor(_KERNEL, alpha=_NUGGET, optimizer=None).fit(places, values)
