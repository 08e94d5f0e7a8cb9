"""Simplifying one oblique test, so that it decides the problems near its boundary much as it did."""

import numpy as np

from autotune.learn.data.columns import Array
from autotune.learn.tree.builder import Branch, TreeBuilder
from autotune.learn.tree.terms import Terms

_MOST_ROWS = 12_000
# This is added to each term's variance, so that terms that agree get no huge opposite weights.
_RIDGE = 0.02
_LARGEST_WEIGHT = 12
# Integer weights that are twice as large must save this share of the penalty for a leaf.
_DOUBLING_PENALTY = 0.5
# No row weighs more than this quantile of the rows' stakes, so that a few cliffs do not decide alone.
_STAKE_QUANTILE = 0.95


class Boundary:
    def __init__(self, builder: TreeBuilder, branch: Branch, terms: Terms, weights: Array) -> None:
        """Sample the branch's rows, and weigh each by its stake and by how near the boundary it is.

        A row's stake is the difference between its losses in the two subtrees.
        """
        stride = len(branch.rows) // _MOST_ROWS + 1
        rows, (yes, no) = branch.rows[::stride], branch.children
        extra = (builder.row_losses(yes, rows) - builder.row_losses(no, rows)) * stride
        self._weights, self._is_log, self._leaf_penalty = weights, terms.is_log, builder.leaf_penalty
        self._values, self._extra = terms.values[rows[extra != 0]], extra[extra != 0]
        stake = np.abs(self._extra)
        if len(stake):
            stake = np.minimum(stake, np.quantile(stake, _STAKE_QUANTILE))
        self._mass = stake / (1 + (self._values @ weights) ** 2) ** 2
        # The mean of the terms near the boundary.
        self.centre = self._mass @ self._values / (self._mass.sum() or 1)

    def with_few_terms(self, most: int, worth: float) -> Array:
        """Remove the least useful terms one at a time, and let the others make up for each.

        At most `most` stay, and none that saves less than `worth`. The method is Hassibi and Stork's optimal
        brain surgeon.
        """
        used = np.flatnonzero(self._weights[:-1])
        weights, total = self._weights[used].astype(np.float64), self._mass.sum()
        spread = self._values[:, used] - self.centre[used]
        ridge = _RIDGE * np.where(self._is_log[used], 1, 0.25)
        inverse = np.linalg.inv((spread.T * self._mass) @ spread / (total or 1) + np.diag(ridge))
        while len(used) > 1:
            harm = weights**2 / np.diag(inverse)
            at = harm.argmin()
            if len(used) <= most and harm[at] * total > worth:
                break
            rest, shift = np.arange(len(used)) != at, inverse[at] / inverse[at, at]
            weights, used = (weights - weights[at] * shift)[rest], used[rest]
            inverse = (inverse - np.outer(inverse[at], shift))[rest][:, rest]
        result = np.zeros_like(self._weights)
        result[used] = weights
        result[-1] = self._weights[-1] + (self._weights - result)[:-1] @ self.centre[:-1]
        return result

    def with_whole_weights(self) -> Array:
        """Return the test with small integer weights, and with the constant that then loses least."""
        weights = self._weights[:-1]
        unit = np.abs(weights[self._is_log]).max() or np.abs(weights).max()
        options = []
        for largest in range(1, _LARGEST_WEIGHT + 1):
            whole = np.round(weights * largest / unit)
            levels, codes = np.unique(self._values[:, :-1] @ whole, return_inverse=True)
            # The test holds above each cut, of which the first is below every level and the last above.
            ends = [levels.min(initial=0) - 1], [levels.max(initial=0) + 1]
            cuts = np.concatenate([ends[0], (levels[:-1] + levels[1:]) / 2, ends[1]])
            cost = np.append(np.cumsum(np.bincount(codes, self._extra)[::-1])[::-1], 0)
            penalty = _DOUBLING_PENALTY * self._leaf_penalty * np.log2(largest)
            options.append((cost.min() + penalty, np.append(whole, -cuts[cost.argmin()])))
        return min(options, key=lambda each: each[0])[1].astype(np.float32)
