"""`diff`: where two tables disagree, and what that costs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from autotune.arguments import checked
from autotune.checking.probing import probes
from autotune.errors import AutotuneError
from autotune.learn.data.choices import Chooser, at, nameable
from autotune.learn.data.columns import Array, Columns, group_ids, length
from autotune.learn.data.measurements import summarise
from autotune.learn.evaluation.scoring import with_axes_of
from autotune.results.model import Results
from autotune.table import AxisValue, Table


@dataclass(frozen=True)
class Disagreement:
    """The problems on which the old table chooses `old` and the new one `new`. None is no variant."""

    old: str | None
    new: str | None
    problems: int
    # By axis: the values of a category, or the least and the greatest size.
    extent: Mapping[str, tuple[AxisValue, ...]]
    # The problem on which `new` does worst, or without times any one.
    example: Mapping[str, AxisValue]
    # Time of `new` over time of `old`, where both have one: the geometric mean, and that on `example`.
    time_ratio: float | None
    worst_ratio: float | None


@dataclass(frozen=True)
class Difference:
    """What `diff_tables` found."""

    problems: int
    # The largest first.
    disagreements: tuple[Disagreement, ...]
    # Time of the new table over time of the old, on all problems but the `untimed`. Below 1 is better.
    time_ratio: float | None
    # Problems on which the tables disagree and a choice has no time.
    untimed: int


@checked
def diff_tables(old: Table, new: Table, results: Results | None = None) -> Difference:
    """Compare the choices on the measured problems, or without results on a grid over the tables' ranges."""
    axes = [", ".join(sorted(f"{axis.name} ({axis.kind})" for axis in each.axes)) for each in (old, new)]
    if axes[0] != axes[1]:
        raise AutotuneError(
            f"The tables have different axes: {axes[0]}, and {axes[1]}. Give two of one space."
        )
    measurements = None if results is None else summarise(results)
    problems = with_axes_of(old, measurements).problems if measurements else probes([old, new])
    names = list(
        dict.fromkeys([*(measurements.variants if measurements else ()), *nameable(old), *nameable(new)])
    )
    before, after = (Chooser(each, problems, names).choices() for each in (old, new))
    count = length(problems)
    log_ratio, weight = np.full(count, np.nan), np.ones(count)
    if measurements:
        log_time, weight = measurements.log_time, measurements.weight
        log_ratio = np.where(before == after, 0, at(log_time, after) - at(log_time, before))

    differing = np.flatnonzero(before != after)
    pair = group_ids((before[differing], after[differing]), len(differing))
    # `NO_CHOICE` is -1, and so names the last.
    labels, found = [*names, None], []
    for rows in (differing[pair == each] for each in np.unique(pair)):
        mean = _geomean(log_ratio[rows], weight[rows])
        worst = rows[len(rows) // 2 if mean is None else np.nanargmax(log_ratio[rows])]
        found.append(
            Disagreement(
                labels[before[worst]],
                labels[after[worst]],
                len(rows),
                _extent(problems, rows),
                {name: column[worst].item() for name, column in problems.items()},
                mean,
                None if mean is None else float(np.exp(log_ratio[worst])),
            )
        )
    untimed = int(np.isnan(log_ratio[differing]).sum())
    # If no disagreement has a time, a ratio of 1 would say that they cost nothing.
    overall = None if untimed and untimed == len(differing) else _geomean(log_ratio, weight)
    return Difference(count, tuple(sorted(found, key=lambda each: -each.problems)), overall, untimed)


def _geomean(log_ratio: Array, weight: Array) -> float | None:
    if not (known := ~np.isnan(log_ratio)).any():
        return None
    return float(np.exp(np.average(log_ratio[known], weights=weight[known] if weight[known].any() else None)))


def _extent(problems: Columns, rows: Array) -> dict[str, tuple[AxisValue, ...]]:
    extent = {}
    for name, column in problems.items():
        values = np.unique(column[rows]).tolist()
        extent[name] = tuple(values if column.dtype.kind == "U" else (values[0], values[-1]))
    return extent
