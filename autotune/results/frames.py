"""Converting between cells and the DataFrame of a `Results`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from autotune.results.model import Cell, Results, Run, Status
from autotune.results.store import CellColumns
from autotune.table import AxisKind, Variant

COLUMNS = ("variant", "time", "weight", "status", "detail", "flags")
# The space of a CSV, which does not say what it is of.
IMPORTED = "imported"
_DTYPES = {"int": "int64", "float": "float64", "category": "str"}
_KINDS: dict[str, AxisKind] = {"i": "int", "f": "float"}
_NO_TIME = "the file gives an infinite or negative time, a rate of 0, or a word such as OOM"
_DEFAULTS = {"weight": 1.0, "status": Status.OK.value, "detail": "", "flags": ""}


def to_results(run: Run, cells: Iterable[Cell]) -> Results:
    cells = list(cells)
    problems, weights, variants, times = (
        [getattr(cell, name) for cell in cells] for name in ("problem", "weight", "variant", "times")
    )
    remarks = [(cell.status.value, cell.detail, " ".join(cell.flags)) for cell in cells]
    return from_columns(run, CellColumns(problems, weights, [*range(len(cells))], variants, times, remarks))


def from_columns(run: Run, cells: CellColumns) -> Results:
    counts = np.fromiter(map(len, cells.times), np.int64, len(cells.times))
    # A cell without times has one row all the same.
    rows = np.maximum(counts, 1)
    time = np.full(rows.sum(), math.nan)
    time[np.repeat(counts > 0, rows)] = np.fromiter(chain.from_iterable(cells.times), float)

    def repeated(distinct: Sequence[Any], places: Sequence[int], names: Sequence[str]) -> pd.DataFrame:
        # Converting types is slow, so it is done before the values are repeated.
        typed = _typed(run, pd.DataFrame(distinct, columns=names))
        return typed.take(np.repeat(np.array(places, np.int64), rows)).reset_index(drop=True)

    parts = [
        repeated(cells.problems, cells.places, list(run.axes)),
        repeated(cells.weights, cells.places, ["weight"]),
        repeated(*_numbered(cells.variants), ["variant"]),
        repeated(*_numbered(cells.remarks), ["status", "detail", "flags"]),
    ]
    return Results(run, pd.concat(parts, axis=1).assign(time=time)[[*run.axes, *COLUMNS]])


def _numbered(values: Sequence[Any]) -> tuple[list[Any], list[int]]:
    """Return the distinct values, and the index of each value among them."""
    places = {value: at for at, value in enumerate(dict.fromkeys(values))}
    return list(places), list(map(places.__getitem__, values))


def to_cells(results: Results) -> list[Cell]:
    """Return the results as cells. A cell's failures come after its times."""
    keys = [*results.run.axes, "variant", "status", "detail", "flags", "weight", "time"]
    times: dict[tuple[Any, ...], list[float]] = {}
    for row in zip(*(results.samples[name].tolist() for name in keys), strict=True):
        times.setdefault(row[:-1], []).append(row[-1])
    cells = []
    for (*problem, variant, status, detail, flags, weight), values in times.items():
        kept = tuple(values) if status == Status.OK else ()
        cells.append(
            Cell(tuple(problem), variant, kept, Status(status), detail, tuple(flags.split()), weight)
        )
    return sorted(cells, key=lambda cell: cell.status != Status.OK)


def imported(
    samples: pd.DataFrame,
    axes: Sequence[str],
    *,
    space: str = IMPORTED,
    params: Mapping[str, Mapping[str, Any]] | None = None,
    **fields: Any,
) -> Results:
    """Return results from a frame of the axes, `variant` and `time`.

    `params` has the parameters of each variant that has any, and `fields` are those of `Run`.
    """
    frame = samples.assign(**{name: value for name, value in _DEFAULTS.items() if name not in samples})
    frame["time"] = frame["time"].where(frame["status"] == Status.OK.value)
    names = sorted(frame["variant"].unique())
    run = Run(
        space=space,
        axes={name: _KINDS.get(frame[name].dtype.kind, "category") for name in axes},
        variants=tuple(Variant(name, params=(params or {}).get(name, {})) for name in names),
        **fields,
    )
    return with_failures(Results(run, _typed(run, frame[[*axes, *COLUMNS]]).reset_index(drop=True)))


def with_failures(results: Results) -> Results:
    """Return the results with each infinite or negative time as a failure, which is how tuners write one."""
    samples = results.samples
    failed = (samples["time"] < 0) | (samples["time"] == math.inf)
    if not failed.any():
        return results
    samples = samples.copy()
    samples.loc[failed, ["time", "status", "detail"]] = [math.nan, Status.FAILED.value, _NO_TIME]
    return Results(results.run, samples)


def stated_spreads(samples: pd.DataFrame) -> Any:
    """Return the spread that a file gave beside each figure, as a fraction, or NaN.

    An importer keeps it in `detail`, as in "±1.5%".
    """
    codes, details = pd.factorize(samples["detail"])
    percent = pd.Series(details, dtype=object).str.extract(r"^±([\d.e+-]+)%$")[0].astype(float)
    return percent.to_numpy()[codes] / 100


def concatenate(run: Run, parts: Sequence[Results]) -> Results:
    """Return the samples of `parts` as samples of `run`, which may have fewer axes or wider kinds."""
    frames = [_typed(run, each.samples[[*run.axes, *COLUMNS]]) for each in parts]
    return Results(run, pd.concat(frames, ignore_index=True))


def _typed(run: Run, frame: pd.DataFrame) -> pd.DataFrame:
    dtypes = {name: "float64" if name in ("time", "weight") else "str" for name in COLUMNS}
    dtypes |= {name: _DTYPES[kind] for name, kind in run.axes.items()}
    return frame.astype({name: dtypes[name] for name in frame})
