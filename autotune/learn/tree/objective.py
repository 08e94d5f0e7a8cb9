"""What each choice costs on each problem: time lost, and the penalty of leaving the incumbent."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from scipy.special import ndtr

from autotune.learn.data.base_table import BaseTable
from autotune.learn.data.choices import NO_CHOICE, Chooser, at
from autotune.learn.data.columns import Array, Columns, take
from autotune.learn.data.measurements import LOG_TIE, Measurements
from autotune.learn.options import FitOptions
from autotune.learn.surrogate.augmentation import Augmentation
from autotune.learn.surrogate.parameter_model import ParameterModel
from autotune.learn.surrogate.time_model import TimeModel

Model: TypeAlias = TimeModel | ParameterModel

# What breaking the guard on a problem costs, in log time, while the tree takes shape.
_BREACH = 0.5
# A predicted time is taken to be this many standard deviations slower than predicted.
_CAUTION = 0.5
# A difference within noise is scaled by this: enough to order a ranking, too little to pay for a leaf.
_TIE_SHARE = 0.02
# A tiny cost for naming a variant, so that a leaf says "incumbent" where both choose the same.
_NAMING = 1e-6
_BLOCK = 10_000
# A cell this far behind the winner, in log time, counts half in setting the level of predicted times.
_NEAR = 0.05


@dataclass(frozen=True, eq=False)
class Costs:
    """Problems by entries: the variants, and last the incumbent. NaN where an entry cannot be chosen."""

    problems: Columns
    loss: Array
    # Where a choice is measured to break the guard.
    breach: Array

    def __len__(self) -> int:
        return len(self.loss)

    def decidable(self) -> "Costs":
        """Return the costs without the problems that admit no entry."""
        rows = np.flatnonzero(~np.isnan(self.loss).all(axis=1))
        return Costs(take(self.problems, rows), self.loss[rows], self.breach[rows])

    def joined(self, other: "Costs", share: float) -> "Costs":
        """Join two sets of problems at this one's total weight, with `share` of it on the other."""
        return Costs(
            {name: np.concatenate([column, other.problems[name]]) for name, column in self.problems.items()},
            np.concatenate([self.loss * (1 - share), other.loss * (share * len(self) / max(len(other), 1))]),
            np.concatenate([self.breach, other.breach]),
        )


@dataclass(frozen=True)
class Objective:
    base: BaseTable
    options: FitOptions

    def without_incumbent(self) -> "Objective":
        """Return the objective of time alone, as if there were no incumbent."""
        return Objective(replace(self.base, table=replace(self.base.table, incumbent=None)), self.options)

    def model(self, measurements: Measurements, *, deep: bool = False) -> Model:
        """Fit the model of time that suits the results."""
        if self.base.searched:
            params = [each.params for each in self.base.table.variants]
            return ParameterModel(measurements, params, self.options.effort)
        return TimeModel(measurements, self.options.effort, deep=deep, networks=deep and self.base.sparse)

    def measured(
        self, measurements: Measurements, model: Model | None = None, *, ties: bool = False
    ) -> Costs:
        """Return the measured problems' costs. With `ties`, a difference within noise costs little."""
        missing = self._missing(measurements)
        if model is None and missing.any():
            model = self.model(measurements)
        # In blocks, since each step makes a temporary of problems by variants.
        blocks = np.array_split(np.arange(len(measurements)), len(measurements) // _BLOCK + 1)
        parts = [self._measured(measurements.subset(rows), missing[rows], model, ties) for rows in blocks]
        loss, breach = (
            np.concatenate([each.loss for each in parts]),
            np.concatenate([each.breach for each in parts]),
        )
        return Costs(measurements.problems, loss, breach)

    def _measured(self, measurements: Measurements, missing: Array, model: Model | None, ties: bool) -> Costs:
        behind, noise = measurements.log_regret.copy(), measurements.noise
        spread = np.zeros(behind.shape, dtype=np.float32)
        if model is not None and len(rows := np.flatnonzero(missing.any(axis=1))):
            predicted = model.predict(take(measurements.problems, rows))
            guess = self._guess(behind[rows], predicted.log_time)
            behind[rows] = np.where(missing[rows], guess, behind[rows])
            spread[rows] = np.where(missing[rows], predicted.spread, 0)
        lost = behind + (_CAUTION * spread if self.base.searched else np.where(missing, spread + LOG_TIE, 0))
        if ties and not self.base.searched:
            tie = np.hypot(noise, at(noise, (measurements.log_regret == 0).argmax(axis=1))[:, None])
            lost = np.where(lost < tie, _TIE_SHARE * lost, lost)
        worst = self._worst_model(measurements)
        return self._costs(
            measurements.problems, measurements.weight, behind, lost, noise + spread, spread, worst
        )

    def _worst_model(self, measurements: Measurements) -> Array | None:
        """Return, for a guard, each cell's largest log slowdown against the incumbent on any one model."""
        if self.options.guard is None or measurements.models is None:
            return None
        models, problem = measurements.by_model()
        available = measurements.timed if self.base.sparse else None
        incumbent = Chooser(
            self.base.table, measurements.problems, measurements.variants, available
        ).incumbent()
        worst = np.full(measurements.log_time.shape, np.nan)
        np.fmax.at(worst, problem, models.log_time - at(models.log_time, incumbent[problem])[:, None])
        return worst

    def _guess(self, behind: Array, predicted: Array) -> Array:
        """Return the predicted log times at the level of each problem's measured ones."""
        if not self.base.searched:
            # A cell that was not measured is never assumed fast: at best it is just behind the winner.
            return np.maximum(predicted + np.nanmean(behind - predicted, axis=1, keepdims=True), 0)
        # After a search the fastest is often untimed. The model is most exact for the cells near it.
        weight = np.nan_to_num(1 / (1 + (behind / _NEAR) ** 2) + 0 * predicted) + 1e-12
        return predicted + np.average(np.nan_to_num(behind - predicted), 1, weight, keepdims=True)

    def _missing(self, measurements: Measurements) -> Array:
        """Return the untimed cells that a lookup could choose, on problems that have some time."""
        timed = measurements.timed
        if self.base.sparse or not measurements.problems:
            return np.zeros_like(timed)
        allowed = Chooser(self.base.table, measurements.problems, measurements.variants).admissible()
        return allowed & ~timed & timed.any(axis=1, keepdims=True)

    def predicted(self, measurements: Measurements, augmented: Augmentation, model: Model) -> Costs:
        # On sparse results an augmented problem has only measured variants, so only a guard needs spread.
        with_spread = not self.base.sparse or self.options.guard is not None
        prediction = model.predict(augmented.problems, with_spread=with_spread)
        mean, spread = prediction.log_time, prediction.spread
        if self.base.sparse:
            # Each has the variants of the problem it came from.
            mean = np.where(measurements.timed[augmented.source], mean, np.nan)
        noise = np.broadcast_to(np.median(measurements.noise[measurements.timed]), mean.shape)
        weight = augmented.weight / (augmented.weight.mean() or 1)
        # A variant that breaks the guard for one model is not tried on the problems nearby either.
        worst = self._worst_model(measurements)
        worst = None if worst is None else worst[augmented.source]
        return self._costs(augmented.problems, weight, mean, mean + _CAUTION * spread, noise, spread, worst)

    def _costs(
        self,
        problems: Columns,
        weight: Array,
        log_time: Array,
        lost: Array,
        noise: Array,
        spread: Array,
        worst_model: Array | None,
    ) -> Costs:
        table = self.base.table
        names = [each.name for each in table.variants]
        lost = np.where(Chooser(table, problems, names).admissible(), lost, np.nan)
        loss = np.full((len(lost), len(names) + 1), np.nan, dtype=np.float32)
        breach = np.zeros(loss.shape, dtype=bool)
        loss[:, :-1] = lost
        if table.incumbent is not None:
            available = ~np.isnan(log_time) if self.base.sparse else None
            incumbent = Chooser(table, problems, names, available).incumbent()
            theirs = at(log_time, incumbent)
            # An incumbent with no time at all has not been beaten.
            unbeaten = (incumbent != NO_CHOICE) & np.isnan(theirs)
            theirs[unbeaten] = np.fmin.reduce(log_time[unbeaten], axis=1)
            staying = np.fmin(at(lost, incumbent), theirs + _CAUTION * at(spread, incumbent))
            gain = theirs[:, None] - log_time
            margin = np.maximum(
                np.log1p(self.options.min_gain), np.hypot(noise, at(noise, incumbent)[:, None])
            )
            leaves = (incumbent != NO_CHOICE)[:, None] & (incumbent[:, None] != np.arange(len(names)))
            # Leaving for less than the margin costs what staying does, the shortfall, and the margin again.
            idle = np.fmax(lost, staying[:, None] + 2 * margin - gain)
            charged = np.where(leaves & (gain <= margin), idle, lost + _NAMING)
            if self.options.guard is not None:
                beyond, uncertainty = (
                    (-gain if worst_model is None else np.fmax(-gain, worst_model))
                    - np.log1p(self.options.guard),
                    np.hypot(spread, at(spread, incumbent)[:, None]),
                )
                charged += _BREACH * np.where(leaves, ndtr(beyond / (uncertainty + 1e-12)), 0)
                breach[:, :-1] = leaves & (beyond > 0) & (uncertainty == 0)
            loss[:, :-1], loss[:, -1] = np.where(np.isnan(lost), np.nan, charged), staying
        loss -= np.fmin.reduce(loss, axis=1, keepdims=True)
        loss *= weight[:, None]
        return Costs(problems, loss, breach)
