"""The measured problems on either side of each of a table's tests, which `autotune check` times again."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from autotune.expr import fold, parse
from autotune.learn.data.choices import unmeasured
from autotune.learn.data.columns import Array, Columns, evaluate_columns
from autotune.learn.data.measurements import Measurements
from autotune.learn.evaluation.scoring import at, pick
from autotune.table import Leaf, Node, Split, Table

# The fastest variants whose times are kept, besides the table's choice.
_RIVALS = 4


def sentinels(table: Table, measurements: Measurements) -> list[dict[str, Any]]:
    """Plain JSON, the root's first. There are none for imported timings, which cannot be taken again."""
    if not any(each.source_hash for each in table.variants):
        return []
    chosen = pick(table, measurements).first
    timed = ~np.isnan(at(measurements.log_time, chosen))
    rows = [
        int(_middle(side[timed[side]], distance))
        for _, side, distance in descend(table, measurements.problems)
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


def descend(table: Table, problems: Columns) -> Iterator[tuple[Node, Array, Array | None]]:
    """Each node, level by level, with the rows that reach it and every row's distance from its threshold."""
    inside = ~unmeasured(table, problems, sizes=table.outside == "incumbent")
    pending: list[tuple[Node, Array, Array | None]] = [(table.root, np.flatnonzero(inside), None)]
    while pending:
        node, rows, distance = pending.pop(0)
        yield node, rows, distance
        if isinstance(node, Leaf):
            continue
        if isinstance(node, Split):
            values = evaluate_columns(fold(parse(node.feature), {**table.facts, **table.features}), problems)
            yes, distance = values[rows] <= node.threshold, np.abs(values.astype(float) - node.threshold)
        else:
            yes, distance = np.isin(problems[node.axis][rows], node.values), None
        pending += [(node.yes, rows[yes], distance), (node.no, rows[~yes], distance)]


def _middle(rows: Array, distance: Array | None) -> Any:
    """Of the rows nearest the threshold, the middle one: problems are sorted, so it is of a usual size."""
    if distance is not None:
        rows = rows[distance[rows] == distance[rows].min()]
    return rows[len(rows) // 2]
