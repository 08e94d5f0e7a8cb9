"""Results together with a table's choices for them, as the plots and the page read them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from autotune.learn import Fit
from autotune.learn.data.choices import NO_CHOICE, at
from autotune.learn.data.columns import Array
from autotune.learn.data.measurements import Measurements, summarise
from autotune.learn.evaluation.scoring import Picks, pick, with_axes_of
from autotune.report.palette import Style, palette
from autotune.results.model import Results
from autotune.table import Table


@dataclass(frozen=True, eq=False)
class Evidence:
    results: Results
    measurements: Measurements
    table: Table | None
    # Without a table, only `incumbent` means anything.
    picks: Picks
    styles: Mapping[str, Style]

    @property
    def log_gain(self) -> Array:
        """Return each problem's log speed-up of the table's choice over the incumbent, or NaN."""
        log_time = self.measurements.log_time
        return at(log_time, self.picks.incumbent) - at(log_time, self.picks.timed)


def gather(results: Results, table: Table | Fit | None) -> Evidence:
    measurements, table = summarise(results), table.table if isinstance(table, Fit) else table
    if table is None:
        none = np.full(len(measurements), NO_CHOICE)
        picks = Picks(none, none, none, np.zeros(len(measurements), dtype=bool))
    else:
        measurements = with_axes_of(table, measurements)
        picks = pick(table, measurements)
    return Evidence(results, measurements, table, picks, palette([measurements]))


def recorded(table: Table | Fit) -> tuple[dict[int, float], bool]:
    """Return the size curve recorded by the fit, and whether its regrets were held out."""
    if isinstance(table, Fit):
        return dict(table.size_curve), table.held_out
    curve: Any = table.provenance.get("size_curve")
    regret: Any = table.provenance.get("regret")
    try:
        return {int(leaves): float(each) for leaves, each in curve}, bool(regret["held_out"])
    except (KeyError, OverflowError, TypeError, ValueError):
        # Provenance is free-form, and a table written by hand has none.
        return {}, False
