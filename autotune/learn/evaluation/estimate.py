"""The gain over the best single variant, where a search left most cells without a time."""

from dataclasses import replace

import numpy as np

from autotune.learn.data.choices import Chooser, at
from autotune.learn.data.measurements import Measurements
from autotune.learn.evaluation.model import Evaluation
from autotune.learn.evaluation.scoring import Picks
from autotune.learn.tree.objective import Objective


def with_estimated_gain(
    evaluation: Evaluation, objective: Objective, measurements: Measurements, picks: Picks
) -> Evaluation:
    """Return the evaluation with that gain as the model of time predicts it.

    The measured cells would understate it, because a search times a variant mostly where it is fast.
    """
    problems, names = measurements.problems, measurements.variants
    log_time = objective.model(measurements).predict(problems, with_spread=False).log_time
    log_time[~Chooser(objective.base.table, problems, names).admissible()] = np.nan
    lost = log_time - at(log_time, picks.first)[:, None]
    weight = ~np.isnan(lost) * (measurements.weight[:, None] + 1e-12)
    if not weight.any():
        return evaluation
    # Of the variants that run on the most problems, the one that loses least to the table.
    widest = np.flatnonzero(weight.sum(axis=0) >= 0.9 * weight.sum(axis=0).max())
    mean = np.average(np.nan_to_num(lost[:, widest]), axis=0, weights=weight[:, widest])
    best, gain = names[widest[mean.argmin()]], float(np.exp(mean.min()))
    return replace(evaluation, best_single=best, gain_over_best_single=gain, single_is_estimated=True)
