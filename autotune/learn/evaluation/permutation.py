"""A test of whether variants differ at all, which needs no model of the noise.

If they do not, each problem's times could as well have been dealt to the variants in any other order. The
statistic is the largest lead of one variant over one region of the problems, or how far neighbouring problems
agree or alternate on their winners if that is more striking. It is compared with its values under such deals.
Outliers and noisy problems stay where they are, so they weigh the same in all.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array, vstack

from autotune.learn.data.columns import Array

# The chance that the test fires on pure noise.
_LEVEL = 0.05
_DEALS, _DEALS_AT_ONCE = 399, 21
# With fewer possible deals than 2 to this power, even a plain crossover would seldom be significant.
_FEWEST_BITS = 16
# The limits on the places where a size is cut, and on the entries of the matrices of regions and of scores.
_MOST_CUTS, _MOST_ENTRIES = 15, 4_000_000


def could_be_chance(log_time: Array, regions: csr_array, neighbours: tuple[Array, Array]) -> bool:
    """Return whether there are enough problems to tell, and their winners could have been drawn by lot.

    `regions` comes from `regions_of`, and `neighbours` has the two rows of each adjacent pair.
    """
    timed = ~np.isnan(log_time)
    rows = np.flatnonzero(timed.sum(axis=1) > 1)
    timed, log_time = timed[rows], np.where(timed, log_time, np.inf)[rows]
    count, variants = timed.sum(axis=1), timed.shape[1]
    if np.log2(count).sum() < _FEWEST_BITS:
        return False
    lead = np.diff(np.partition(log_time, 1, axis=1)[:, :2])[:, 0]
    regions = regions[:, rows]
    expected = regions @ (timed * (lead / count)[:, None])
    # Half a row's own variance discounts a lone outlier, and half the mean one keeps large leads ahead.
    variance = lead**2 * (count - 1) / count**2
    scale = np.sqrt(regions @ (variance + variance.mean()) + 1e-30)

    def excess(winners: Array) -> Array:
        """Return the leads beyond the expected, by region, deal and variant. `winners` is deals by rows."""
        deals = len(winners)
        places = (
            np.tile(np.arange(len(rows)), deals),
            (winners + variants * np.arange(deals)[:, None]).ravel(),
        )
        leads = csr_array((np.tile(lead, deals), places), shape=(len(rows), deals * variants))
        return (regions @ leads).toarray().reshape(-1, deals, variants) - expected[:, None]

    low, high = np.searchsorted(rows, np.stack(neighbours)[:, np.isin(neighbours, rows).all(axis=0)])
    weight = np.sqrt(lead[low] * lead[high])
    by_lot = (timed[low] & timed[high]).sum(axis=1) / (count[low] * count[high])
    agreement_scale = np.sqrt(2 * (weight**2 @ (by_lot * (1 - by_lot))) + 1e-30)

    def statistic(winners: Array) -> Array:
        agreement = ((winners[:, low] == winners[:, high]) - by_lot) @ weight / agreement_scale
        regional = (excess(winners).max(axis=2) / scale[:, None]).max(axis=0)
        return np.asarray(np.maximum(regional, np.abs(agreement)))

    winners = log_time.argmin(axis=1)[None]
    # Hoeffding's inequality bounds the chance of a region's lead, which spares most real results the deals.
    squared = np.maximum(excess(winners).max(axis=(1, 2)), 0) ** 2 / (regions @ lead**2 + 1e-30)
    if expected.size * np.exp(-2 * squared.max()) < _LEVEL / 50:
        return False
    random, slots = np.random.default_rng(0), np.argsort(~timed, axis=1, kind="stable")
    seen, as_large = statistic(winners)[0], 1
    at_once = int(np.clip(_MOST_ENTRIES // expected.size, 1, _DEALS_AT_ONCE))
    for done in range(0, _DEALS, at_once):
        drawn = random.integers(count, size=(min(at_once, _DEALS - done), len(rows)))
        as_large += int((statistic(slots[np.arange(len(rows)), drawn]) >= seen - 1e-9).sum())
        if as_large > _LEVEL * (_DEALS + 1):
            return True
    return False


def regions_of(partitions: Sequence[tuple[Array, bool]], rows: int) -> csr_array:
    """Return which rows are in each region: all, each part, each side of a size, and corners of two sizes.

    `partitions` give each row's part, and whether the parts are ordered.
    """
    regions = [csr_array(np.ones((1, rows)))]
    regions += [csr_array((np.ones(rows), (codes, np.arange(rows)))) for codes, _ in partitions]
    ordered = [codes for codes, is_ordered in partitions if is_ordered and codes.any()]
    # Each cut has two sides, so each pair of sizes has four corners for each pair of cuts.
    cuts = int(np.clip(np.sqrt(_MOST_ENTRIES / (2 * rows * max(len(ordered), 1) ** 2)), 1, _MOST_CUTS))
    sides = []
    for codes in ordered:
        places = np.unique(np.linspace(-0.5, codes.max() - 0.5, cuts + 2)[1:-1].round())
        sides.append(np.concatenate([codes <= places[:, None], codes > places[:, None]]))
    corners = ((one[:, None] & other).reshape(-1, rows) for one, other in combinations(sides, 2))
    return vstack([*regions, *map(csr_array, sides), *map(csr_array, corners)], format="csr", dtype=float)
