"""The HTML report, and each of its plots on an `Axes` of the caller's."""

from autotune.report.page import write_report
from autotune.report.plots import plot_crossover, plot_gain, plot_size_curve, plot_winners

__all__ = ["plot_crossover", "plot_gain", "plot_size_curve", "plot_winners", "write_report"]
