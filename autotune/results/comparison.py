"""A table's choices against the incumbent's, problem by problem."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from autotune.errors import AutotuneError, suggest
from autotune.results.model import Results, Status
from autotune.results.text.tidy import MEASURE
from autotune.results.ties import TIE
from autotune.table import INCUMBENT, Leaf, Lookup, Table

# The most rows that are kept of the problems that got slower, and of the others.
_MOST_ROWS = 30


def before_and_after(table: Table, results: Results) -> dict[str, Any] | None:
    """Return, as JSON, counts of the problems that got slower and faster, and rows for some of them.

    "Before" is the incumbent, or without one the table's best single ranking. Times are medians. The result
    is None if no problem has a time on both sides.
    """
    names = [axis.name for axis in table.axes]
    for axis in table.axes:
        kind = results.run.axes.get(axis.name)
        if kind is None or (kind == "category") > (axis.kind == "category"):
            hint = "" if kind else suggest(axis.name, results.run.axes)
            raise AutotuneError(f"The results lack the table's {axis.kind} axis {axis.name!r}. {hint}")
    axes, samples = list(results.run.axes), results.samples
    usable = samples[
        (samples["status"] == Status.OK.value) & (samples["time"] > 0) & np.isfinite(samples["time"])
    ]
    problems: dict[tuple[Any, ...], dict[str, float]] = {}
    medians = usable.groupby([*axes, "variant"])["time"].median().reset_index()
    for *problem, variant, time in zip(*(medians[name].tolist() for name in medians), strict=True):
        problems.setdefault(tuple(problem), {})[variant] = time

    before = Lookup(replace(table, root=Leaf((INCUMBENT, *table.overall))))
    after, rows = Lookup(table), []
    reads = [
        (axes.index(name), axis.kind == "category") for name, axis in zip(names, table.axes, strict=True)
    ]
    for values, times in problems.items():
        row = [str(values[slot]) if is_text else values[slot] for slot, is_text in reads]
        old, new = before(*row), after(*row)
        if old in times and new in times:
            rows.append((times[old] / times[new], values, old, new))
    if not rows:
        return None
    rows.sort()
    slower = [row for row in rows if row[0] < 1 / (1 + TIE)]
    changed = [row for row in rows[len(slower) :] if row[2] != row[3]]
    spread = np.unique(np.linspace(0, len(changed) - 1, min(len(changed), _MOST_ROWS)).round().astype(int))
    return {
        "unit": results.run.unit,
        "rate": results.run.fingerprint.get(MEASURE, ""),
        "axes": axes,
        "problems": len(rows),
        "slower": len(slower),
        "faster": sum(row[0] > 1 + TIE for row in rows),
        "changed": len(slower) + len(changed),
        "geomean": round(math.exp(sum(math.log(row[0]) for row in rows) / len(rows)), 6),
        "rows": [
            [*values, old, new, *(float(f"{problems[values][each]:.6g}") for each in (old, new))]
            for _, values, old, new in (*slower[:_MOST_ROWS], *(changed[at] for at in spread))
        ],
    }
