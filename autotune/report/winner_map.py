"""The map of winners, with the table's boundaries on it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from autotune.learn.data.choices import Chooser, at, nameable
from autotune.learn.data.columns import Array, group_ids
from autotune.report.evidence import Evidence
from autotune.report.palette import label, title
from autotune.report.slices import Slice, fullest
from autotune.table.values import problem_text

_MOST_ROWS, _MOST_COLUMNS = 32, 40
# The most variants in the legend.
_MOST_NAMED = 20
_BLANK = -1
# How much of its colour a winner keeps when the runner-up is within noise.
_PALE = 0.45
_INK = "#111111"
# A choice that loses this much gets the larger dot. Their widths are in points.
_COSTLY, _SMALL_DOT, _LARGE_DOT = 0.1, 4.5, 8.5


@dataclass(frozen=True, eq=False)
class Grid:
    x: str
    y: Sequence[str]
    part: Slice
    # The problem in each square, or `_BLANK`.
    squares: Array
    # For each row and each column, a problem that has its values.
    row_heads: Array
    column_heads: Array


def lay_out(evidence: Evidence, x: str, y: Sequence[str], part: Slice) -> Grid:
    problems = evidence.measurements.problems
    places, heads = [], []
    for names, most in ((y, _MOST_ROWS), ([x], _MOST_COLUMNS)):
        codes = group_ids((problems[name][part.rows] for name in names), len(part.rows))
        kept = fullest(codes, most)
        places.append(np.where(np.isin(codes, kept), np.searchsorted(kept, codes), _BLANK))
        heads.append(part.rows[np.unique(codes, return_index=True)[1][kept]])
    shown = (places[0] != _BLANK) & (places[1] != _BLANK)
    squares = np.full((len(heads[0]), len(heads[1])), _BLANK)
    squares[places[0][shown], places[1][shown]] = part.rows[shown]
    return Grid(x, y, part, squares, *heads)


def draw_winners(ax: Axes, evidence: Evidence, grid: Grid) -> None:
    measurements, squares = evidence.measurements, grid.squares
    here = measurements.subset(squares.ravel())
    measured = squares.ravel() != _BLANK
    timed = measured & here.timed.any(axis=1)
    regret = np.nan_to_num(here.log_regret, nan=np.inf)
    winner = np.where(timed, regret.argmin(axis=1), _BLANK)
    beaten = regret > np.hypot(here.noise, at(here.noise, winner)[:, None])
    tied = timed & ((~beaten).sum(axis=1) > 1)

    styles = [evidence.styles[name] for name in measurements.variants]
    colours = np.array([to_rgb(style.colour) for style in styles])[winner]
    colours = 1 - (1 - colours) * np.where(tied, _PALE, timed)[:, None]
    ax.pcolormesh(colours.reshape(*squares.shape, 3), edgecolors="white", linewidth=0.4)
    row, column = (each.ravel() + 0.5 for each in np.indices(squares.shape))

    chosen = evidence.picks.timed[squares.ravel()]
    missed = timed & (at(beaten, chosen) == 1)
    # A letter opens each stretch of one colour, in its first square that has no dot.
    lettered = None
    for place in np.flatnonzero(timed & ~missed):
        if lettered != (lettered := (row[place], winner[place], tied[place])):
            style = styles[winner[place]]
            ink = _INK if tied[place] else style.ink
            text = ax.text(
                column[place], row[place], style.letter, color=ink, size=7, ha="center", va="center"
            )
            text.set_in_layout(False)

    shown_most = Counter([*winner[timed], *chosen[missed]]).most_common()
    named = {measurements.variants[slot] for slot, _ in shown_most[:_MOST_NAMED]}
    keys: list[tuple[Any, str]] = [
        (Patch(color=style.colour), f"{style.letter}  {label(name)}")
        for name, style in evidence.styles.items()
        if name in named
    ]
    if unnamed := len(shown_most) - len(named):
        keys.append((Patch(color="none"), f"and {unnamed:,} rarer variants"))
    if tied.any():
        keys.append((Patch(color="#E4E4E4"), "pale: a tie within noise"))
    if not timed.all():
        keys.append((Patch(facecolor="white", edgecolor="#BBBBBB"), "no time"))
    if lines := _boundaries(evidence, grid):
        ax.add_collection(LineCollection(lines, colors=_INK, linewidths=1.8, capstyle="projecting"))
        keys.append((Line2D([], [], color=_INK, linewidth=1.8), "the table's boundaries"))
    if missed.any():
        fills = [styles[slot].colour for slot in chosen[missed]]
        costly = at(regret, chosen)[missed] >= np.log1p(_COSTLY)
        areas = np.where(costly, _LARGE_DOT, _SMALL_DOT) ** 2
        ax.scatter(column[missed], row[missed], s=areas, c=fills, edgecolors=_INK, linewidths=0.7, zorder=3)
        for size, shown, words in ((_SMALL_DOT, ~costly, "under"), (_LARGE_DOT, costly, "over")):
            dot = Line2D([], [], linestyle="", marker="o", color=_INK, markerfacecolor="white", ms=size)
            keys += [(dot, f"its choice, {words} {_COSTLY:.0%} slower")] * bool(shown.any())
    if (failed := measured & here.failed.any(axis=1)).any():
        crosses = ax.scatter(
            column[failed] + 0.28, row[failed] - 0.22, s=12, c=_INK, marker="x", linewidths=0.8
        )
        keys.append((crosses, "some variant failed"))
    if keys:
        ax.legend(
            *zip(*keys, strict=True), loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=9
        )
    _label_axes(ax, evidence, grid)


def _boundaries(evidence: Evidence, grid: Grid) -> list[list[tuple[int, int]]]:
    """Return the edges between squares for which the table answers differently, measured or not."""
    if evidence.table is None:
        return []
    height, width = grid.squares.shape
    problems = {
        name: column[np.tile(grid.column_heads, height) if name == grid.x else grid.row_heads.repeat(width)]
        for name, column in evidence.measurements.problems.items()
    }
    choice = Chooser(evidence.table, problems, nameable(evidence.table)).choices().reshape(height, width)
    return [
        *([(x + 1, y), (x + 1, y + 1)] for y, x in np.argwhere(np.diff(choice, axis=1))),
        *([(x, y + 1), (x + 1, y + 1)] for y, x in np.argwhere(np.diff(choice, axis=0))),
    ]


def _label_axes(ax: Axes, evidence: Evidence, grid: Grid) -> None:
    problems, (height, width) = evidence.measurements.problems, grid.squares.shape
    # Axes that are the same in every row shown belong in the title.
    same = {
        name: problems[name][grid.row_heads[0]]
        for name in grid.y
        if len(grid.y) > 1 and len(set(problems[name][grid.row_heads])) == 1
    }
    y = [name for name in grid.y if name not in same]
    columns = [label(value, 16) for value in problems[grid.x][grid.column_heads]]
    rows = [label(", ".join(str(problems[name][head]) for name in y), 60) for head in grid.row_heads]
    crowded = width * max(map(len, columns)) > 100
    ax.set_xticks(np.arange(width) + 0.5, columns, size=8 if width < 20 else 6.5, rotation=90 * crowded)
    ax.set_yticks(np.arange(height) + 0.5, rows, size=8)
    ax.set(xlim=(0, width), ylim=(height, 0), xlabel=label(grid.x))
    ax.set_ylabel(label(", ".join(y), 90), size=10 if len(y) < 5 else 7)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    at_text = problem_text({**grid.part.fixed, **same})
    heading = "Fastest variant" + f" at {at_text}" * bool(at_text)
    if (shown := int((grid.squares != _BLANK).sum())) < len(grid.part.rows):
        heading += f" ({shown:,} of {len(grid.part.rows):,} problems)"
    ax.set_title(title(heading, 85), loc="left", size=10)
