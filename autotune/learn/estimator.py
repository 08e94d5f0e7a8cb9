"""The learner as a scikit-learn estimator."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from autotune.errors import AutotuneError
from autotune.learn.data.columns import Array
from autotune.learn.evaluation.scoring import evaluate
from autotune.learn.fitting import fit
from autotune.learn.options import FitOptions
from autotune.results.loading import UNKNOWN_ARCH, load_results
from autotune.results.model import Results
from autotune.table import Lookup, Table


class _NotFittedError(AutotuneError, NotFittedError):  # type: ignore[misc]
    pass


class VariantSelector(BaseEstimator):  # type: ignore[misc]
    """Fits a table, predicts the variant for each problem, and scores 1 / regret, so that 1 is the best.

    `X` and `y` take one of three forms:

    - `X` has a row for each problem and a column for each axis. `y` has the same rows, and a column of times
      for each variant, with NaN for a cell that was not timed and infinity for one that failed.
    - `X` has a row for each sample, with the axes and `variant` (or the `params` columns). `y` is the times.
    - `X` is a DataFrame in the form of a tidy CSV, with its times, and there is no `y`.

    `params` and `ignore` are as for `load_results`, and the other arguments are those of `FitOptions`. After
    `fit`, `table_` is the table and `fit_` its evidence.
    """

    def __init__(
        self,
        *,
        max_leaves: int | None = None,
        max_variants: int | None = None,
        incumbent: str | Table | None = None,
        min_gain: float = 0.0,
        guard: float | None = None,
        split_on: Sequence[str] = (),
        derived_features: bool = True,
        group_by: Sequence[str] = (),
        requires: Mapping[str, str] | None = None,
        outside: str | None = None,
        effort: float = 1.0,
        form: str | None = None,
        along: str | None = None,
        weigh: str | None = None,
        params: Sequence[str] = (),
        ignore: Sequence[str] = (),
    ) -> None:
        self.max_leaves, self.max_variants, self.effort = max_leaves, max_variants, effort
        self.incumbent, self.min_gain, self.guard, self.outside = incumbent, min_gain, guard, outside
        self.split_on, self.derived_features, self.group_by = split_on, derived_features, group_by
        self.requires, self.form, self.along, self.weigh = requires, form, along, weigh
        self.params, self.ignore = params, ignore

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn a table from the times."""
        given = self.get_params(deep=False)
        options = FitOptions(**{each.name: given.get(each.name) for each in fields(FitOptions)})
        self.fit_ = fit(self._results(X, y), options)
        self.table_ = self.fit_.table
        self.feature_names_in_ = np.array(_frame(X, "x").columns, dtype=object)
        self.n_features_in_ = len(self.feature_names_in_)
        return self

    def predict(self, X: Any) -> Array:
        """Return the name of the table's choice for each row, or None where no variant can run."""
        table, problems = self._table(), self._named(X)
        if missing := [axis.name for axis in table.axes if axis.name not in problems]:
            raise AutotuneError(f"X needs a column for {', '.join(missing)}.")
        lookup, rows = Lookup(table), problems[[axis.name for axis in table.axes]].to_dict("records")
        return np.array([lookup(**row) for row in rows or [{}] * len(problems)], dtype=object)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the speed of the choices over that of the fastest variants, as a geometric mean.

        Where a choice has no time, the next in its ranking is scored, as in `evaluate`.
        """
        return 1 / evaluate(self._table(), self._results(self._named(X), y)).regret.geomean

    def _table(self) -> Table:
        if not hasattr(self, "table_"):
            raise _NotFittedError("This VariantSelector has no table yet. Call `fit` first.")
        return self.table_

    def _named(self, problems: Any) -> pd.DataFrame:
        """Return the problems as a DataFrame. An array has the columns that `fit` was given."""
        frame = _frame(problems, "x")
        if not isinstance(problems, pd.DataFrame) and frame.shape[1] == self.n_features_in_:
            frame.columns = list(self.feature_names_in_)
        return frame

    def _results(self, problems: Any, times: Any) -> Results:
        samples = _frame(problems, "x")
        if times is not None:
            wide = _frame(times, "v")
            if len(wide) != len(samples):
                raise AutotuneError(f"X has {len(samples):,} rows and y has {len(wide):,}.")
            try:
                flat = wide.to_numpy(dtype=float, na_value=math.nan).ravel()
            except (TypeError, ValueError) as error:
                raise AutotuneError("y must hold times, and not the winners' names.") from error
            if wide.shape[1] > 1:
                names = np.tile(wide.columns, len(wide))
                samples = samples.loc[samples.index.repeat(wide.shape[1])].assign(variant=names)
            elif "variant" not in samples and not self.params:
                raise AutotuneError(
                    "y has one time a row, so X needs a `variant` column, or `params` to name the "
                    "parameters' columns. Or give y a column of times for each variant."
                )
            samples = samples.assign(time=flat)[~np.isnan(flat)]
        arch = None if "arch" in samples else UNKNOWN_ARCH
        first, *others = load_results(samples, arch=arch, params=self.params, ignore=self.ignore)
        if others:
            raise AutotuneError("X holds the times of several archs or cards. Give those of one.")
        return first


def _frame(data: Any, prefix: str) -> pd.DataFrame:
    """Return the data with its rows numbered. Columns without names get x0, x1 and so on."""
    try:
        frame = pd.DataFrame(data).infer_objects().reset_index(drop=True)
    except (TypeError, ValueError) as error:
        raise AutotuneError(f"X and y must be DataFrames or arrays, not a {type(data).__name__}.") from error
    return frame.rename(columns=lambda name: name if isinstance(name, str) else f"{prefix}{name}")
