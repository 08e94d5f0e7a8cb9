"""Whether any variant beats a table's choices by more than noise explains.

A search over many regions and variants finds some gain in any noise, so every test here is corrected for the
number of comparisons that it makes (Bonferroni). Each model of a problem counts as a problem of its own.
These tests assume nearly normal noise, so a permutation test, which assumes nothing, must bear them out.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import fdtrc, ndtri, stdtr

from autotune.learn.data.choices import at
from autotune.learn.data.columns import Array, group_ids, lines_along, tiles_of
from autotune.learn.data.measurements import Measurements
from autotune.learn.data.shape_groups import shape_axes, shape_groups
from autotune.learn.evaluation.permutation import could_be_chance, regions_of

# With more problems than this the tests are slow, and validation alone keeps noise out of a tree.
MOST_TESTED = 20_000
# The chance that each test for a win fires on pure noise, and that the test for scatter does.
_LEVEL, _SCATTER_LEVEL = 0.005, 0.015
# The largest standard deviation of a single log time that is put down to noise: where it has to be assumed,
# and where neighbouring sizes show it.
_MOST_ASSUMED, _MOST_ESTIMATED = 0.05, 0.10
# Fewer problems than this cannot tell a steady lead from scatter.
_FEWEST_TO_CENTRE = 15
# No time is taken to be more exact than this.
_LEAST_NOISE = 0.002
# Noise is estimated from neighbouring problems only if there are this many differences.
_FEWEST_DIFFERENCES = 16
# The degrees of freedom of a noise level that is assumed rather than estimated.
_ASSUMED = 1e6
# `Measurements.noise` is two standard errors of a mean, and a median's error is up to 1.25 times a mean's.
_MEDIAN_ERROR = 1.25 / 2
# No loss on a single sample beyond this is put down to a disturbance.
_MOST_DISTURBED = float(np.log(1.5))
# A gain beyond that needs no permutation test if it is this many times the median gain or loss, or twofold.
_OUTSTANDING, _NEVER_NOISE = 20, float(np.log(2))
# Nor do variants whose median gain or loss is over twice what the largest noise gives.
_MOST_USUAL = 2 * _MOST_ESTIMATED
# Nor does a win that holds if all repeats spread as widely as this quantile of the cells.
_NOISIEST = 0.95
# A variant is plainly slower if it never wins where a fair share would be this many problems.
_FEWEST_WINS_DUE = 6


class NoiseTest:
    """Tests on one set of measurements. `chosen` is always an index into the variants for each problem."""

    def __init__(self, measurements: Measurements) -> None:
        self._rows, self._problem = measurements.by_model()
        self._error, self._freedom = _standard_errors(self._rows)
        self._regions = list(_partitions(self._rows))
        self._neighbours = _neighbours(self._rows)

    def finds_a_difference(self, chosen: Array) -> bool:
        """Return whether some variant wins somewhere, or wins and loses by turns more than noise would."""
        gain, variance, compared = self._gains(chosen)
        variance = variance * self._excess(gain, variance, compared)
        noise, baseline = self._rows.noise, chosen[self._problem]
        contends = (gain > np.hypot(noise, at(noise, baseline)[:, None])).any(axis=0)
        count = compared.sum(axis=0)
        # A steady lead is no reason for a split.
        centred = count >= _FEWEST_TO_CENTRE
        scatter = np.where(compared, gain - centred * gain.sum(axis=0) / np.maximum(count, 1), 0)
        freedom = np.maximum(count - centred, 1)
        chance = fdtrc(freedom, self._freedom, (scatter**2 / variance).sum(axis=0) / freedom)
        tests = (len(count) - 1) * self._rows.picked_from
        found = bool((chance[contends] * tests < _SCATTER_LEVEL).any()) or self.finds_a_win(chosen)
        found = found or self._wins_a_corner(gain, variance * compared)
        return found and not self._is_chance(chosen)

    def finds_a_win(self, chosen: Array, level: float = _LEVEL) -> bool:
        """Return whether some variant is faster than the choices over some region of the problems."""
        gain, variance, compared = self._gains(chosen)
        variance = variance * (excess := self._excess(gain, variance, compared))
        sums, variances, sizes = map(self._by_region, (gain, variance * compared, compared.astype(float)))
        level /= max(int(np.count_nonzero(sizes)), 1) * self._rows.picked_from
        if stdtr(self._freedom, -(sums / np.sqrt(variances + 1e-30)).max()) < level:
            return True
        # A clean step shows even where the level of noise is unknown: compare it with the scatter round it.
        count, total = compared.sum(axis=0), gain.sum(axis=0)
        explained = sums**2 / np.maximum(sizes, 1) + (total - sums) ** 2 / np.maximum(count - sizes, 1)
        freedom = count - 1 - (sizes < count)
        scatter = np.maximum(((gain**2).sum(axis=0) - explained) / np.maximum(freedom, 1), _LEAST_NOISE**2)
        scatter = np.maximum(scatter, variance.mean(axis=0) * (excess > 1))
        score = sums / np.sqrt(scatter * np.maximum(sizes, 1))
        tested = (freedom > 0) & (score > 2)
        return bool((stdtr(freedom[tested], -score[tested]) < level).any())

    def tied_with(self, chosen: Array) -> tuple[str, ...]:
        """Return the variants whose mean time cannot be told from that of the choices, if there are two."""
        gain, variance, compared = self._gains(chosen)
        variance = variance * self._excess(gain, variance, compared)
        score = gain.sum(axis=0) / np.sqrt((variance * compared).sum(axis=0) + 1e-30)
        count = compared.sum(axis=0)
        scatter = np.sqrt(
            np.where(compared, (gain - gain.sum(axis=0) / np.maximum(count, 1)) ** 2, 0).sum(axis=0)
        )
        steadiness = (
            gain.sum(axis=0) / np.maximum(scatter, _LEAST_NOISE) * np.sqrt(1 - 1 / np.maximum(count, 1))
        )
        chance = np.minimum(stdtr(self._freedom, score), stdtr(np.maximum(count - 1, 1), steadiness))
        # A variant that is clearly slower in some region does not tie, whatever its mean.
        sums, variances = self._by_region(gain), self._by_region(variance * compared)
        worst = (sums / np.sqrt(variances + 1e-30)).min(axis=0)
        chance[stdtr(self._freedom, worst) * np.count_nonzero(variances) < _LEVEL] = 0
        is_tied = (chance * len(count) ** 2 > 2 * _LEVEL) & ((count > 0) | self._is_chosen(chosen))
        if self._is_chance(chosen):
            is_tied |= self._contenders & ((count > 0) | self._is_chosen(chosen))
        tied = tuple(name for name, each in zip(self._rows.variants, is_tied, strict=True) if each)
        return tied if len(tied) > 1 and count[is_tied].any() else ()

    def _is_chance(self, chosen: Array) -> bool:
        """Return whether the permutation test finds the contenders alike, and no gain is beyond doubt.

        That test cannot tell a win on a few problems from outliers, but its size or its repeats can.
        """
        gain, _, compared = self._gains(chosen)
        if not compared.any() or (self._is_chosen(chosen) & ~self._contenders).any():
            return False
        usual = np.median(np.abs(gain[compared & self._contenders]).tolist() or [0])
        if usual > _MOST_USUAL or gain.max() > np.clip(_OUTSTANDING * usual, _MOST_DISTURBED, _NEVER_NOISE):
            return False
        repeated = self._rows.count > 1
        if (both := compared & repeated & (at(repeated, chosen[self._problem]) == 1)[:, None]).any():
            error = np.maximum(self._error, np.quantile(self._error[repeated], _NOISIEST))
            variance = error**2 + np.nan_to_num(at(error, chosen[self._problem]))[:, None] ** 2
            if self._wins_a_corner(gain * both, variance * both):
                return False
        return self._winners_could_be_chance

    def _wins_a_corner(self, gain: Array, variance: Array) -> bool:
        """Return whether a variant's gains are significant in some region, which two sizes may bound."""
        sums, variances = self._corners @ gain, self._corners @ variance
        level = _LEVEL / max(int(np.count_nonzero(variances)), 1) / self._rows.picked_from
        return bool(stdtr(self._freedom, -(sums / np.sqrt(variances + 1e-30)).max()) < level)

    @cached_property
    def _corners(self) -> csr_array:
        return regions_of(self._regions, len(self._rows))

    @cached_property
    def _contenders(self) -> Array:
        """Mark all but the plainly slower variants, which would make the others' noise look significant."""
        timed = self._rows.timed
        due = (timed / np.maximum(timed.sum(axis=1, keepdims=True), 1)).sum(axis=0)
        return np.asarray((self._rows.log_regret == 0).any(axis=0) | (due < _FEWEST_WINS_DUE))

    @cached_property
    def _winners_could_be_chance(self) -> bool:
        return could_be_chance(self._rows.log_time[:, self._contenders], self._corners, self._neighbours)

    def _is_chosen(self, chosen: Array) -> Array:
        return np.isin(np.arange(len(self._rows.variants)), chosen)

    def _gains(self, chosen: Array) -> tuple[Array, Array, Array]:
        """Return each cell's log speed-up over the choice (or 0), its variance, and whether there is one."""
        log_time, chosen = self._rows.log_time, chosen[self._problem]
        gain = at(log_time, chosen)[:, None] - log_time
        compared = ~np.isnan(gain) & (np.arange(gain.shape[1]) != chosen[:, None])
        variance = self._error**2 + np.nan_to_num(at(self._error, chosen))[:, None] ** 2
        return np.where(compared, gain, 0), variance, compared

    def _excess(self, gain: Array, variance: Array, compared: Array) -> Array:
        """Return for each variant how many times the estimated variance its single samples may have.

        Real noise has outliers, and is larger on small problems. Where neighbouring problems do not agree on
        a variant's gains and losses, both are noise, so the worst loss shows how far noise can go.
        """
        (low, high), count = self._neighbours, self._rows.count
        # Without a grid that shows the usual noise, scattered shapes may well differ in earnest.
        if self._freedom == _ASSUMED:
            return np.ones(gain.shape[1])
        squares, products = gain**2, gain[low] * gain[high]
        # Both scores are at most normal for any noise that is symmetric, whatever its tails.
        agreement = products.sum(axis=0) / np.sqrt((products**2).sum(axis=0) + 1e-30)
        regional = np.abs(self._by_region(gain)) / np.sqrt(self._by_region(squares) + 1e-30)
        level = _LEVEL / gain.shape[1]
        is_noise = (
            ((compared[low] & compared[high]).sum(axis=0) >= _FEWEST_DIFFERENCES)
            & (2 * (count == 1).sum(axis=0) > (count > 0).sum(axis=0))
            & (squares.max(axis=0) < _MOST_DISTURBED**2)
            & (agreement < -ndtri(level))
            & (regional.max(axis=0) < -ndtri(level / len(regional)))
        )
        if not (cells := compared & is_noise).any():
            return np.ones(gain.shape[1])
        worst = (gain / np.sqrt(variance))[cells].min() / ndtri(0.5 / cells.sum())
        return np.where(is_noise, max(worst, 1) ** 2, 1)

    def _by_region(self, values: Array) -> Array:
        """Sum the rows over all problems, each part of each partition, and both sides of each size."""
        sums = [values.sum(axis=0, keepdims=True)]
        for codes, is_ordered in self._regions:
            parts = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes))))) @ values
            sums.append(parts)
            if is_ordered:
                sums += [parts.cumsum(axis=0)[1:-1], parts[::-1].cumsum(axis=0)[1:-1]]
        return np.concatenate(sums)


def _neighbours(rows: Measurements) -> tuple[Array, Array]:
    """Return the two rows of each pair that is adjacent along some axis."""
    pairs = [np.empty((2, 0), dtype=np.int64)]
    for name in rows.problems:
        order, line = lines_along(rows.problems, name)
        pairs.append(np.stack([order[:-1], order[1:]])[:, line[:-1] == line[1:]])
    low, high = np.concatenate(pairs, axis=1)
    return low, high


def _partitions(rows: Measurements) -> Iterator[tuple[Array, bool]]:
    """Yield the part of each row, and whether the parts are ordered, for each way to divide the problems."""
    parts = [(np.arange(len(rows)), False), (shape_groups(rows.problems, shape_axes(rows.problems)), False)]
    for column in rows.problems.values():
        parts.append((group_ids([column], len(rows)), column.dtype.kind != "U"))
        parts += [((column % tile == 0).astype(int), False) for tile in tiles_of(column)]
    distinct = {codes.tobytes(): (codes, is_ordered) for codes, is_ordered in parts if codes.any()}
    yield from distinct.values()


def _standard_errors(rows: Measurements) -> tuple[Array, float]:
    """Return the standard error of each cell's log time, and the degrees of freedom of that estimate."""
    repeated = rows.count > 1
    mostly_repeated = 2 * repeated.sum() >= rows.timed.sum()
    single, freedom = (None if mostly_repeated else _roughness(rows)) or (_MOST_ASSUMED, _ASSUMED)
    error = np.full(repeated.shape, max(single, _LEAST_NOISE))
    if repeated.any():
        # One cell's repeats may agree by luck, so none counts as more exact than the typical cell.
        root = np.sqrt(rows.count[repeated], dtype=float)
        deviation = rows.noise[repeated] * root
        error[repeated] = np.maximum(_MEDIAN_ERROR * np.maximum(deviation, np.median(deviation)) / root, 1e-6)
        if mostly_repeated:
            freedom = float((root**2 - 1).sum())
    return error, freedom


def _roughness(rows: Measurements) -> tuple[float, float] | None:
    """Estimate the noise of one sample, with its degrees of freedom, from problems that are neighbours.

    The ratio of two variants changes smoothly along most of an axis, so its second differences are mostly
    noise. The smoothest axis gives the estimate. With too few ratios, the times themselves bound the noise.
    """
    estimates = [
        (deviation, freedom) if deviation < _MOST_ESTIMATED else (_MOST_ESTIMATED, _ASSUMED)
        for deviation, freedom, is_size in _bends(rows, np.diff(rows.log_time, axis=1) / np.sqrt(2))
        # Categories are not neighbours, and may well differ by much.
        if is_size or deviation < _MOST_ASSUMED
    ]
    bounds = (
        (deviation, freedom)
        for deviation, freedom, _ in _bends(rows, rows.log_time)
        if deviation < _MOST_ASSUMED
    )
    return min(estimates or bounds, default=None)


def _bends(rows: Measurements, values: Array) -> Iterator[tuple[float, float, bool]]:
    """Yield, by axis, the noise that second differences imply, its freedom, and whether it is a size."""
    for name, column in rows.problems.items():
        order, line = lines_along(rows.problems, name)
        bends = np.diff(values[order], n=2, axis=0)[line[2:] == line[:-2]]
        if len(bends := np.abs(bends[~np.isnan(bends)])) >= _FEWEST_DIFFERENCES:
            # Such a difference has 6 times the variance, and a normal's median size is 0.6745 sigma.
            yield float(np.median(bends)) / 0.6745 / np.sqrt(6), len(bends) / 5, column.dtype.kind != "U"
