"""Telling from the times which variant an existing rule runs, where that rule is measured as a whole."""

import json

import numpy as np

from autotune.expr import Expr, fold, outcomes
from autotune.learn.data.columns import Array, group_ids
from autotune.learn.data.measurements import Measurements
from autotune.learn.thresholds.grid import Levels
from autotune.learn.thresholds.segments import best_entries
from autotune.results.ties import TIE
from autotune.table import Table

# The variant that forces nothing.
STOCK = "stock"
_MOST_LEVELS = 64
# A variant matches at a level if its time differs by half a tie on average, and nowhere by over two.
_MEAN, _WORST = TIE / 2, 2 * TIE
# The price of a threshold, and of a level without a match. A match costs its mean difference.
_STEP, _UNKNOWN = 0.05, 1.0


def stock_matches(table: Table, measurements: Measurements, along: str | None) -> str:
    """Return an expression for the variant that has the time of `stock`, which gives `stock` where none has.

    It is empty unless `stock` is the incumbent.
    """
    rule = fold(table.incumbent, table.facts) if isinstance(table.incumbent, Expr) else None
    if not along or rule is None or outcomes(rule) != {STOCK} or STOCK not in measurements.variants:
        return ""
    problems, names = measurements.problems, measurements.variants
    levels = Levels.of(problems[along], _MOST_LEVELS)
    log_time = np.where(measurements.timed, measurements.log_time, np.nan)
    difference = np.abs(log_time - log_time[:, [names.index(STOCK)]])
    categories = [name for name, column in problems.items() if column.dtype.kind == "U"]
    case = group_ids((problems[name] for name in categories), len(measurements))
    text = json.dumps(STOCK)
    for rows in (case == each for each in range(case.max() + 1)):
        costs = [
            _costs(difference[rows & (levels.codes == at)], names.index(STOCK)) for at in range(len(levels))
        ]
        entries = best_entries(np.array(costs), np.full((len(levels) - 1, 2), _STEP))
        steps = [
            f"{json.dumps(names[entries[at]])} if {along} <= {levels.thresholds[at]} else "
            for at in np.flatnonzero(np.diff(entries))
        ]
        test = " and ".join(f"{name} == {json.dumps(str(problems[name][rows][0]))}" for name in categories)
        text = f"({''.join(steps)}{json.dumps(names[entries[-1]])}) if {test or True} else {text}"
    return text


def _costs(difference: Array, stock: int) -> Array:
    """Return the price of naming each variant at one level. `difference` is NaN where a time is missing."""
    count = (~np.isnan(difference)).sum(axis=0)
    mean = np.nansum(difference, axis=0) / np.maximum(count, 1)
    is_close = (mean <= _MEAN) & (np.nan_to_num(difference).max(axis=0, initial=0) <= _WORST)
    costs = np.where(is_close & (2 * count >= count[stock]), mean, np.inf)
    costs[stock] = _UNKNOWN
    return costs
