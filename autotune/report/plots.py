"""The report's plots, for a notebook or a figure of the caller's."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from autotune.arguments import checked
from autotune.errors import AutotuneError
from autotune.learn import Fit
from autotune.report.curves import draw_crossover, draw_gain, draw_size_curve
from autotune.report.evidence import gather, recorded
from autotune.report.slices import across, row_axes, slices
from autotune.report.winner_map import draw_winners, lay_out
from autotune.results.model import Results
from autotune.table import Table


@checked
def plot_winners(
    ax: Axes,
    results: Results,
    table: Table | Fit | None = None,
    *,
    x: str | None = None,
    y: str | Sequence[str] | None = None,
    where: Mapping[str, Any] | None = None,
) -> None:
    """Map the fastest variant over `x` and `y`, with the table's boundaries. `y` may list axes.

    `where` gives values to other axes. The rest are held where most was measured, and the title says where.
    """
    evidence = gather(results, table)
    x = x or across(evidence.measurements)
    if y is None:
        ways = [
            [name for name in way if name not in (where or {})] for way in row_axes(evidence.measurements, x)
        ]
        y = next(filter(None, ways), [])
    y = [y] if isinstance(y, str) else y
    if x in y:
        raise AutotuneError(f"The axis {x!r} cannot be both x and y. Give x another.")
    draw_winners(ax, evidence, lay_out(evidence, x, y, *slices(evidence.measurements, [x, *y], where)))


@checked
def plot_crossover(
    ax: Axes,
    results: Results,
    table: Table | Fit | None = None,
    *,
    x: str | None = None,
    where: Mapping[str, Any] | None = None,
) -> None:
    """Plot each variant's time over the fastest along `x`, with its noise and the table's choices."""
    evidence = gather(results, table)
    x = x or across(evidence.measurements)
    draw_crossover(ax, evidence, x, *slices(evidence.measurements, [x], where))


@checked
def plot_gain(ax: Axes, results: Results, table: Table | Fit) -> None:
    """Plot the table's speed-up over its incumbent on each problem, sorted."""
    evidence = gather(results, table)
    if np.isnan(evidence.log_gain).all():
        raise AutotuneError(
            "The table has no incumbent with a time in these results. Fit it with an incumbent."
        )
    draw_gain(ax, evidence)


@checked
def plot_size_curve(ax: Axes, table: Table | Fit) -> None:
    """Plot regret against the number of leaves, as found when the table was fitted."""
    curve, held_out = recorded(table)
    if not curve:
        raise AutotuneError("The table records no size curve. Fit it again.")
    leaves = (table.table if isinstance(table, Fit) else table).leaves()
    draw_size_curve(ax, curve, len(leaves), held_out=held_out)
