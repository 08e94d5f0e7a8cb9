"""Counting each problem by the time that it takes in a whole model."""

from dataclasses import replace

import numpy as np

from autotune.learn.data.measurements import Measurements
from autotune.learn.data.shape_groups import shape_axes, shape_groups


def weighed_by_time(measurements: Measurements, group_by: tuple[str, ...]) -> Measurements:
    """Give each problem its share of the time of all the layers that run at its batch size.

    Every batch size counts the same in all, or the largest would outweigh generation a thousand times.
    """
    problems = measurements.problems
    of_shape = group_by or shape_axes(problems)
    others = tuple(name for name, each in problems.items() if each.dtype.kind != "U" and name not in of_shape)
    batch = shape_groups(problems, others) if others else np.zeros(len(measurements), dtype=np.int64)
    time = np.nan_to_num(measurements.weight * np.exp(np.fmin.reduce(measurements.log_time, axis=1)))
    share = np.divide(time, np.bincount(batch, time)[batch], out=np.zeros_like(time), where=time > 0)
    return replace(measurements, weight=share / share.mean())
