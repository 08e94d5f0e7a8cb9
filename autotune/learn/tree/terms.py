"""The terms that an oblique test adds up: logarithms of sizes, and conditions that count as 0 or 1."""

import ast

import numpy as np

from autotune.expr import Expr, parse
from autotune.learn.data.columns import Array, Columns, evaluate_columns, length, tiles_of
from autotune.learn.tree.bins import Bins, Test

# A category with more values is left to the tests of its own.
_MOST_VALUES = 24
# A test starts with at least this distance between its sides, if they are far apart to begin with.
_SHARP, _FAR_APART = 4.0, 0.4


class Terms:
    """A test is an array of a weight for each term and then a constant. It holds where the sum is above 0."""

    def __init__(self, axes: Columns, problems: Columns) -> None:
        """`axes` are the measured values of the axes that may be tested."""
        sizes = {
            name: each.min() for name, each in axes.items() if each.dtype.kind == "i" and each.min() >= 0
        }
        self._logs = {name: slot for slot, name in enumerate(sizes)}
        self._texts = [f"log2({name})" if least else f"log2({name} + 1)" for name, least in sizes.items()]
        for name, column in axes.items():
            if column.dtype.kind == "U" and len(values := np.unique(column).tolist()) <= _MOST_VALUES:
                self._texts += [f"({name} == {value!r})" for value in values]
            self._texts += [f"({name} % {tile} == 0)" for tile in tiles_of(column)]
        # Problems by terms, with a last column of ones.
        self.values = np.ones((length(problems), len(self._texts) + 1), dtype=np.float32)
        for slot, text in enumerate(self._texts):
            self.values[:, slot] = evaluate_columns(parse(text), problems)
        self.is_log = np.arange(len(self._texts)) < len(sizes)

    def weights_of(self, bins: Bins, test: Test, rows: Array) -> Array | None:
        """Return weights that divide the rows as a plain test does, or None if the terms cannot."""
        feature, holds = bins.features[test.feature], bins.divide(test, rows)
        weights = np.zeros(self.values.shape[1], dtype=np.float32)
        if test.feature in bins.categories:
            for value, passes in zip(bins.levels[test.feature].tolist(), test.holds, strict=True):
                if (text := f"({feature.name} == {value!r})") not in self._texts:
                    return None
                weights[self._texts.index(text)] = _SHARP / 2 if passes else -_SHARP / 2
            return weights
        exponents = self._exponents(feature.expr.tree)
        if exponents is None or not exponents.any() or holds.all() or not holds.any():
            return None
        weights[:] = exponents / np.linalg.norm(exponents) * (-1 if test.holds[0] else 1)
        sums = self.values[rows] @ weights
        low, high = sums[~holds].max(), sums[holds].min()
        weights[-1] = -(low + high) / 2
        # Nothing lies between a filter of 1 and one of 3, so such a test should not start out blurred.
        return weights * max(1, _SHARP / (high - low)) if high - low > _FAR_APART else weights

    def expression(self, weights: Array) -> Expr:
        """Return the sum for integer weights, without a constant. Positive terms come first."""
        text = ""
        for slot in sorted(np.flatnonzero(weights), key=lambda slot: weights[slot] < 0):
            size = abs(int(weights[slot]))
            text += (" - " if weights[slot] < 0 else " + ") + f"{size} * " * (size > 1) + self._texts[slot]
        return parse(text.removeprefix(" + "))

    def _exponents(self, node: ast.expr) -> Array | None:
        """Return the power of each size in a product or ratio, or None for any other expression."""
        match node:
            case ast.Name(id=name) if name in self._logs:
                return np.eye(self.values.shape[1])[self._logs[name]]
            case ast.BinOp(op=ast.Mult() | ast.Div() | ast.FloorDiv()):
                left, right = self._exponents(node.left), self._exponents(node.right)
                if left is not None and right is not None:
                    return left + right if isinstance(node.op, ast.Mult) else left - right
        return None
