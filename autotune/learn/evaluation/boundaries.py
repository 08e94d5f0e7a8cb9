"""The measured problems on either side of each of a table's tests, which `autotune check` times again."""

from typing import Any

import numpy as np

from autotune.learn.data.choices import at, descend, feature_values
from autotune.learn.data.columns import Array, Columns
from autotune.learn.data.measurements import Measurements
from autotune.learn.evaluation.scoring import pick
from autotune.table import Node, Split, Table

# The fastest variants whose times are kept, besides the table's choice.
_RIVALS = 4


def boundary_problems(table: Table, measurements: Measurements) -> list[dict[str, Any]]:
    """Return them as JSON, the root's first. Imported timings cannot be repeated, and have none."""
    if not any(each.source_hash for each in table.variants):
        return []
    chosen = pick(table, measurements).first
    timed = ~np.isnan(at(measurements.log_time, chosen))
    rows = [
        _nearest(table, parent, measurements.problems, side[timed[side]])
        for _, side, parent in descend(table, measurements.problems)
        if timed[side].any()
    ]
    found = []
    for row in dict.fromkeys(rows):
        log_time = measurements.log_time[row]
        fastest = np.argsort(log_time, kind="stable")[: min(_RIVALS, measurements.timed[row].sum())]
        rival = next((slot for slot in fastest if slot != chosen[row]), chosen[row])
        noise = np.hypot(*measurements.noise[row, [chosen[row], rival]])
        found.append(
            {
                "problem": [measurements.problems[axis.name][row].item() for axis in table.axes],
                "times": {
                    measurements.variants[slot]: float(f"{np.exp(log_time[slot]):.5g}")
                    for slot in sorted({*fastest, chosen[row]})
                },
                "noise": round(float(np.expm1(noise)), 4),
            }
        )
    return found


def _nearest(table: Table, parent: Node | None, problems: Columns, rows: Array) -> int:
    """Return the row nearest to the parent's threshold. Break a tie with the median size."""
    if isinstance(parent, Split):
        distance = np.abs(feature_values(table, parent.feature, problems)[rows] - float(parent.threshold))
        rows = rows[distance == distance.min()]
    return int(rows[len(rows) // 2])
