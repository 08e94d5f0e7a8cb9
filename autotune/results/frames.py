"""Cells as a data frame."""

import math
from collections.abc import Iterable

import pandas as pd

from autotune.results.model import Cell, Results, Run

COLUMNS = ("variant", "time", "weight", "status", "detail", "flags")
_DTYPES = {"int": "int64", "float": "float64", "category": "str"}


def to_results(run: Run, cells: Iterable[Cell]) -> Results:
    rows = [
        (*cell.problem, cell.variant, time, cell.weight, cell.status.value, cell.detail, " ".join(cell.flags))
        for cell in cells
        for time in cell.times or (math.nan,)
    ]
    dtypes = {name: _DTYPES[kind] for name, kind in run.axes.items()} | {
        "time": "float64",
        "weight": "float64",
    }
    return Results(run, pd.DataFrame(rows, columns=[*run.axes, *COLUMNS]).astype(dtypes))
