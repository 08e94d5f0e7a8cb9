"""A model of each variant's relative time on any problem."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from autotune.learn.columns import Array, Columns, evaluate_columns, length, to_columns
from autotune.learn.measurements import Measurements, summarise
from autotune.results.model import Results

__all__ = ["Columns", "Prediction", "TimeModel", "evaluate_columns", "fit_time_model", "to_columns"]


@dataclass(frozen=True, eq=False)
class Prediction:
    """Problems by variants. Only differences within a problem have a meaning."""

    # NaN for a variant that has no time at all. The model knows nothing of `requires`.
    log_time: Array
    # The standard deviation of `log_time`, which grows with the distance from the variant's measurements.
    spread: Array


def fit_time_model(results: Results) -> "TimeModel":
    """Fit a model to any results, however few cells they hold."""
    return TimeModel(summarise(results))


class TimeModel:
    def __init__(self, measurements: Measurements) -> None:
        self.variants = measurements.variants
        self._values = {n: np.unique(c) for n, c in measurements.problems.items() if c.dtype.kind == "U"}
        inputs, timed = self._inputs(measurements.problems), measurements.timed
        self._forests = {
            slot: ExtraTreesRegressor(20, random_state=0).fit(
                inputs[rows], measurements.log_regret[rows, slot]
            )
            for slot, rows in enumerate(timed.T)
            if rows.any()
        }

    def _inputs(self, problems: Columns) -> Array:
        return np.column_stack(
            [
                c[:, None] == self._values[n] if n in self._values else np.arcsinh(c)
                for n, c in problems.items()
            ]
        )

    def predict(self, problems: Columns) -> Prediction:
        mean, spread = np.full((2, length(problems), len(self.variants)), np.nan)
        for slot, forest in self._forests.items():
            each = np.array([tree.predict(self._inputs(problems)) for tree in forest.estimators_])
            mean[:, slot], spread[:, slot] = each.mean(axis=0), each.std(axis=0)
        return Prediction(mean, spread)
