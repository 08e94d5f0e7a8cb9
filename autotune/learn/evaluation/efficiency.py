"""How near a choice comes to the speed of a copy, for spaces that say how many bytes a problem must move."""

from dataclasses import dataclass

import numpy as np

from autotune.learn.data.columns import Array
from autotune.learn.data.measurements import Measurements


@dataclass(frozen=True)
class Efficiency:
    """Bytes moved a second, as a share of what a copy moved on the device. The mean is weighted."""

    copy_bytes_per_s: float
    geomean: float
    minimum: float
    # The same for each problem's fastest variant.
    best_geomean: float
    best_minimum: float

    def __str__(self) -> str:
        return (
            f"{self.geomean:.0%} mean, {self.minimum:.0%} minimum, of a copy's "
            f"{self.copy_bytes_per_s / 1e9:,.1f} GB/s (fastest variant: {self.best_geomean:.0%}, "
            f"{self.best_minimum:.0%})"
        )


def efficiency(measurements: Measurements, log_regret: Array) -> Efficiency | None:
    """Return the efficiency of the choices, given each one's log regret or NaN."""
    if measurements.copy_bytes_per_s is None or measurements.traffic_bytes is None:
        return None
    rows = ~np.isnan(log_regret) & (measurements.traffic_bytes > 0)
    if not rows.any():
        return None
    copy_us = measurements.traffic_bytes[rows] / measurements.copy_bytes_per_s * 1e6
    best = np.log(copy_us) - np.fmin.reduce(measurements.log_time[rows], axis=1)
    weight = measurements.weight[rows] if measurements.weight[rows].any() else None
    figures = [(np.average(each, weights=weight), each.min()) for each in (best - log_regret[rows], best)]
    return Efficiency(measurements.copy_bytes_per_s, *np.exp(figures).ravel().tolist())
