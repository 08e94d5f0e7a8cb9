"""Which problems a plot shows, when a space has more axes than a picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autotune.errors import AutotuneError, suggest
from autotune.learn.data.columns import Array, group_ids
from autotune.learn.data.measurements import Measurements
from autotune.learn.data.shape_groups import shape_axes
from autotune.table import AxisKind, AxisValue
from autotune.table.values import axis_value

_KINDS: dict[str, AxisKind] = {"i": "int", "f": "float", "U": "category"}


@dataclass(frozen=True, eq=False)
class Slice:
    """The problems that agree on every axis but those plotted."""

    rows: Array
    # Without the axes that have one value throughout the results.
    fixed: Mapping[str, AxisValue]


def varied(measurements: Measurements) -> list[str]:
    return [name for name, column in measurements.problems.items() if (column != column[0]).any()]


def is_category(measurements: Measurements, axis: str) -> bool:
    return measurements.problems[axis].dtype.kind == "U"


def across(measurements: Measurements) -> str:
    """Return the axis to plot along: the batch, or else whichever varies."""
    names = varied(measurements) or list(measurements.problems)
    if not names:
        raise AutotuneError("These results have no axis to plot along.")
    shape = shape_axes(measurements.problems)
    return min(names, key=lambda name: (is_category(measurements, name), name in shape))


def row_axes(measurements: Measurements, x: str) -> list[list[str]]:
    """Return the sets of axes that can make a map's rows: the categories, and the other sizes."""
    others = [name for name in varied(measurements) if name != x]
    ways = [[name for name in others if is_category(measurements, name) == kind] for kind in (True, False)]
    return [way for way in ways if way] or [[]]


def slices(
    measurements: Measurements, plotted: Sequence[str], where: Mapping[str, Any] | None = None, most: int = 1
) -> list[Slice]:
    """Return up to `most` slices that match `where`, from the fullest that have several winners."""
    problems, matches = measurements.problems, np.ones(len(measurements), dtype=bool)
    for name in (*plotted, *(where or {})):
        if name not in problems:
            raise AutotuneError(f"There is no axis {name!r}. {suggest(name, problems)}")
    for name, given in (where or {}).items():
        matches &= problems[name] == axis_value(name, _KINDS[problems[name].dtype.kind], given)
        if not matches.any():
            raise AutotuneError(f"No measured problem has {name}={given} along with the rest of `where`.")
    rows = np.flatnonzero(matches)
    held = [name for name in varied(measurements) if name not in plotted]
    group = group_ids((problems[name][rows] for name in held), len(rows))

    wins = np.zeros((group.max() + 1, len(measurements.variants)), dtype=bool)
    np.logical_or.at(wins, group, measurements.log_regret[rows] == 0)
    sizes, contested = np.bincount(group), wins.sum(axis=1) > 1
    if contested.any():
        sizes = sizes * contested
    full = np.flatnonzero(sizes >= 0.8 * sizes.max())
    count = min(most, len(full))
    found = [rows[group == each] for each in full[(2 * np.arange(count) + 1) * len(full) // (2 * count)]]
    return [Slice(each, {name: problems[name][each[0]].item() for name in held}) for each in found]


def fullest(codes: Array, most: int) -> Array:
    """Return the `most` commonest codes, sorted. Among equals, spread the choice evenly."""
    counts = np.bincount(codes)
    if len(counts) <= most:
        return np.arange(len(counts))
    least = np.sort(counts)[-most]
    sure, equal = np.flatnonzero(counts > least), np.flatnonzero(counts == least)
    return np.union1d(sure, equal[np.linspace(0, len(equal) - 1, most - len(sure)).round().astype(int)])
