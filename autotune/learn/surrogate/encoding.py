"""Problems as the numbers that the time model reads."""

import itertools

import numpy as np

from autotune.learn.data.columns import Array, Columns, length, tiles_of

# With more axes than this, their products with each other are left to the trees.
_MOST_CROSSED = 16
_MOST_VALUES = 48
# The trend is followed this far beyond the measured range, as a share of its half width, and then held.
_REACH = 1.3


class Encoding:
    def __init__(self, measured: Columns) -> None:
        self._values: dict[str, Array] = {}
        # The unit below which a size is taken linearly, and the middle and half width of its logarithm.
        self._scales: dict[str, tuple[float, float, float]] = {}
        self._tiles = [(name, tile) for name, column in measured.items() for tile in tiles_of(column)]
        for name, column in measured.items():
            values, counts = np.unique(column, return_counts=True)
            if column.dtype.kind == "U":
                self._values[name] = values[np.argsort(-counts, kind="stable")[:_MOST_VALUES]]
            elif len(values) > 1:
                unit = float(np.abs(values[values != 0]).min()) / 4 if values.any() else 1.0
                low, high = np.arcsinh(values[[0, -1]] / unit)
                self._scales[name] = (unit, (low + high) / 2, max((high - low) / 2, 0.5))

    def basis(self, problems: Columns) -> Array:
        """Return the trend's terms, each scaled by the expected size of its coefficient."""
        half_widths = np.array([half for _, _, half in self._scales.values()])
        sizes = np.clip(self._logs(problems) / half_widths, -_REACH, _REACH)
        one_hot = self._one_hot(problems)
        terms = [np.ones((len(sizes), 1)), sizes, 0.3 * sizes**2, 0.3 * one_hot]
        if sizes.shape[1] <= _MOST_CROSSED:
            terms += [0.3 * a[:, None] * b[:, None] for a, b in itertools.combinations(sizes.T, 2)]
            terms += [0.15 * one_hot * size[:, None] for size in sizes.T]
        terms += [0.05 * (problems[name] % tile != 0)[:, None] for name, tile in self._tiles]
        return np.hstack(terms)

    def inputs(self, problems: Columns) -> Array:
        """Return the features that the boosted trees split on."""
        logs = self._logs(problems)
        terms = [logs, logs.sum(axis=1), self._one_hot(problems)]
        if logs.shape[1] <= _MOST_CROSSED:
            terms += [a + b for a, b in itertools.combinations(logs.T, 2)]
        terms += [problems[name] % tile != 0 for name, tile in self._tiles]
        return np.ascontiguousarray(np.column_stack(terms), dtype=np.float32)

    def network_inputs(self, problems: Columns) -> Array:
        """Return the inputs of a `Network`. They have no products of sizes, since it learns those."""
        ragged = [0.5 * (problems[name] % tile != 0) for name, tile in self._tiles]
        terms = [0.7 * self._logs(problems), self._one_hot(problems), *ragged]
        return np.column_stack(terms).astype(np.float32)

    def _logs(self, problems: Columns) -> Array:
        logs = [
            np.arcsinh(problems[name] / unit) - middle for name, (unit, middle, _) in self._scales.items()
        ]
        return np.column_stack([np.empty((length(problems), 0)), *logs])

    def _one_hot(self, problems: Columns) -> Array:
        one_hot = [problems[name][:, None] == values for name, values in self._values.items()]
        return np.hstack([np.empty((length(problems), 0)), *one_hot])
