"""The problems that a sweep with a budget left out of its grid.

A search times problems near crossovers, and few of the clear wins. Thresholds that were fitted to those alone
would undervalue the wins, and know nothing of some batch sizes.
"""

from dataclasses import replace

import numpy as np

from autotune.learn.data.choices import Chooser
from autotune.learn.data.columns import Array, group_ids, take
from autotune.learn.data.measurements import Measurements
from autotune.learn.surrogate.augmentation import Augmentation
from autotune.learn.tree.objective import Costs, Objective

# Under this many problems, the model of time is not trusted.
_FEWEST_MEASURED = 60
_FEWEST_ABSENT_SHARE, _MOST_CELLS = 0.05, 400_000
# A batch size with under this share of the usual number of problems was a probe, and is not in the grid.
_PROBE_SHARE = 0.2


def completed_costs(objective: Objective, measurements: Measurements) -> Costs:
    """Return the measured problems' costs, and the modelled ones of those that the grid lacks."""
    if (absent := _absent(objective, measurements)) is None:
        return objective.measured(measurements, ties=True)
    model = objective.model(measurements)
    costs = objective.measured(measurements, model, ties=True)
    share = absent.weight.sum() / (absent.weight.sum() + measurements.weight.sum())
    joined = costs.joined(objective.predicted(measurements, absent, model), share)
    return replace(joined, loss=joined.loss * (len(joined) / len(costs)))


def completed(objective: Objective, measurements: Measurements) -> tuple[Measurements, Array]:
    """Return the problems of the whole grid, and for each a measured one of its shape.

    The measured problems come first. The others have the model's times, and no samples.
    """
    rows = np.arange(len(measurements))
    if (absent := _absent(objective, measurements)) is None:
        return measurements, rows
    rows, added = np.concatenate([rows, absent.source]), slice(len(measurements), None)
    whole = measurements.subset(rows)
    allowed = Chooser(objective.base.table, absent.problems, whole.variants).admissible()
    predicted = objective.model(measurements).predict(absent.problems, with_spread=False)
    for name, column in absent.problems.items():
        whole.problems[name][added] = column
    whole.log_time[added] = np.where(allowed, predicted.log_time, np.nan)
    whole.noise[added] = np.median(measurements.noise[measurements.timed])
    whole.weight[added], whole.count[added], whole.failed[added] = absent.weight, 0, False
    if whole.ids is not None:
        whole.ids[added] = -1 - np.arange(len(absent.source))
    kept = np.flatnonzero(~np.isnan(whole.log_time).all(axis=1))
    return whole.subset(kept), rows[kept]


def _absent(objective: Objective, measurements: Measurements) -> Augmentation | None:
    """Return each measured type and shape at the batch sizes that it lacks, or None if few are lacking."""
    problems, weight, along = measurements.problems, measurements.weight, objective.options.along
    if (
        along is None
        or objective.base.sparse
        or (measurements.timed.sum(axis=1) > 1).sum() < _FEWEST_MEASURED
    ):
        return None
    line = group_ids((column for name, column in problems.items() if name != along), len(measurements))
    values, level, counts = np.unique(problems[along], return_inverse=True, return_counts=True)
    if (line.max() + 1) * len(values) > _MOST_CELLS:
        return None
    absent = np.tile(counts >= _PROBE_SHARE * counts[level].mean(), (line.max() + 1, 1))
    absent[line, level] = False
    lines, levels = np.nonzero(absent)
    if len(lines) < _FEWEST_ABSENT_SHARE * len(measurements):
        return None
    by_level = np.bincount(level, weight) / counts + 1e-12
    by_line = np.bincount(line, weight) / np.bincount(line, by_level[level])
    source = np.unique(line, return_index=True)[1][lines]
    return Augmentation(
        take(problems, source) | {along: values[levels]}, by_line[lines] * by_level[levels], source
    )
