"""Feature values as bins, so that one histogram scores every split of a node."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from autotune.expr import Expr
from autotune.learn.data.columns import Array, Columns, evaluate_columns

# The most rows to sum at once, since each takes 20 bytes a feature meanwhile.
_BLOCK = 32_768


@dataclass(frozen=True)
class Feature:
    """Something a split can test: an axis, or an expression of the axes."""

    name: str
    expr: Expr
    # Found by the learner, rather than declared by the user. Testing it carries a penalty.
    derived: bool = False


class Bins:
    """The bins of all features, numbered consecutively. A numeric bin ends at a value that occurs."""

    def __init__(self, features: Sequence[Feature], problems: Columns, most_bins: int) -> None:
        self.features = tuple(features)
        self.problems = problems
        # The categories, or the largest value of each bin.
        self.levels: list[Array] = []
        self.codes: list[Array] = []
        for feature in features:
            values = self.values(feature)
            levels = np.unique(values)
            # An axis gets finer bins: its crossovers may have been measured to the integer.
            most = most_bins * (1 if feature.derived else 4)
            if len(levels) > most and values.dtype.kind != "U":
                ranks = np.arange(1, most + 1) * len(values) // most - 1
                levels = np.unique(np.sort(values)[ranks])
            self.levels.append(levels)
            self.codes.append(np.searchsorted(levels, values).astype(np.min_scalar_type(len(levels))))
        sizes = [len(each) for each in self.levels]
        self.starts = np.cumsum([0, *sizes])
        # The feature of each bin.
        self.owner = np.repeat(np.arange(len(sizes)), sizes)
        self.categories = [slot for slot, each in enumerate(self.levels) if each.dtype.kind == "U"]
        self.derived = np.array([each.derived for each in features], dtype=bool)
        # Whether a threshold can follow the bin.
        self.cuts = ~np.isin(self.owner, self.categories)
        self.cuts[self.starts[1:] - 1] = False
        self._bins = np.empty((len(self.codes[0]), len(sizes)), dtype=np.int32)
        for slot, codes in enumerate(self.codes):
            self._bins[:, slot] = codes.astype(np.int32) + self.starts[slot]

    def with_fixed_cuts(self, features: Sequence[Feature], above: Sequence[Array]) -> "Bins":
        """Return these bins and more features, each of two bins: the rows in its mask `above`, and the rest.

        A tree can test such a feature, but no histogram has it, so no search proposes it for another node.
        """
        more = copy.copy(self)
        more.features = (*self.features, *features)
        more.codes = [*self.codes, *(each.view(np.uint8) for each in above)]
        more.derived = np.array([each.derived for each in more.features], dtype=bool)
        return more

    def values(self, feature: Feature, rows: Array | slice = slice(None)) -> Array:
        read = {name: self.problems[name][rows] for name in feature.expr.names or self.problems}
        values = evaluate_columns(feature.expr, read)
        return values.astype(np.int64) if values.dtype == bool else values

    def span(self, feature: int) -> slice:
        return slice(self.starts[feature], self.starts[feature + 1])

    def histogram(self, rows: Array, amounts: Array) -> Array:
        """Sum `amounts`, which has an entry for each of `rows`, into a matrix of bins by its columns."""
        if len(rows) > _BLOCK:
            half = len(rows) // 2
            return self.histogram(rows[:half], amounts[:half]) + self.histogram(rows[half:], amounts[half:])
        bins, width = self._bins.take(rows, axis=0).ravel(), self._bins.shape[1]
        if amounts.ndim == 1:
            return np.bincount(bins, np.repeat(amounts, width), len(self.owner))
        pointers = np.arange(0, len(bins) + 1, width, dtype=np.int32)
        ones = np.ones(len(bins), dtype=amounts.dtype)
        return csc_array((ones, bins, pointers), shape=(len(self.owner), len(rows))) @ amounts

    def below(self, histogram: Array) -> Array:
        """Return, for each bin, the sum over its feature's bins up to and including it."""
        running = histogram.astype(np.float64)
        np.cumsum(running, axis=0, out=running)
        before = running[self.starts[:-1]] - histogram[self.starts[:-1]]
        running -= before.take(self.owner, axis=0)
        return running

    def up_to(self, last_bin: int) -> "Test":
        feature = int(self.owner[last_bin])
        return Test(feature, np.arange(self.starts[feature], self.starts[feature + 1]) <= last_bin)

    def divide(self, test: "Test", rows: Array) -> Array:
        return test.holds.take(self.codes[test.feature].take(rows))


@dataclass(frozen=True, eq=False)
class Test:
    feature: int
    # Whether the test holds, for each bin of the feature.
    holds: Array
