"""The line plots: crossovers, the gain over the incumbent, and size against regret."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from autotune.learn.data.choices import at
from autotune.report.evidence import Evidence
from autotune.report.palette import label, title
from autotune.report.slices import Slice, is_category
from autotune.table.values import problem_text

_INK, _GREY = "#111111", "#777777"
_FEWEST_CURVES, _MOST_CURVES, _MOST_POINTS = 3, 8, 400
# A crossover plot ends at this multiple of the fastest time.
_CEILING = 2.0


def draw_crossover(ax: Axes, evidence: Evidence, x: str, part: Slice) -> None:
    rows = _thinned(part.rows[np.argsort(evidence.measurements.problems[x][part.rows], kind="stable")])
    here, chosen = evidence.measurements.subset(rows), evidence.picks.timed[rows]
    values, regret = here.problems[x], here.log_regret
    if is_category(here, x):
        ax.set_xticks(np.arange(len(rows)), [label(each, 16) for each in values], rotation=90)
        values = np.arange(len(rows))
    elif values[0] > 0 and values[-1] >= 16 * values[0]:
        ax.set_xscale("log", base=2)
        _plain_numbers(ax.xaxis, "{:.10g}")

    closest = np.fmin.reduce(regret, axis=0)
    order = np.lexsort((closest, -np.sum(regret == 0, axis=0)))
    near = [slot for slot in order if closest[slot] < np.log(_CEILING)][:_MOST_CURVES]
    near = near[:_FEWEST_CURVES] + [slot for slot in near[_FEWEST_CURVES:] if closest[slot] == 0]
    keys: list[tuple[Any, str]] = []
    for slot in sorted(near):
        style, curve, noise = evidence.styles[here.variants[slot]], regret[:, slot], here.noise[:, slot]
        ax.fill_between(
            values, np.exp(curve - noise), np.exp(curve + noise), color=style.colour, alpha=0.25, lw=0
        )
        [line] = ax.plot(values, np.exp(curve), color=style.colour, marker=style.marker, markersize=4, lw=1.4)
        keys.append((line, label(here.variants[slot], 28)))
    if evidence.table is not None:
        rings = ax.scatter(
            values, np.exp(at(regret, chosen)), s=70, c="none", edgecolors=_INK, lw=0.8, zorder=3
        )
        keys.append((rings, "the table's choice"))
    top = min(_CEILING, float(np.exp(np.nanmax(regret, initial=0.05))))
    ax.set_ylim(1 - 0.06 * (top - 1), top + 0.06 * (top - 1))
    ax.set(xlabel=label(x), ylabel="time over the fastest")
    ax.set_title(title(problem_text(part.fixed), 64), loc="left", size=9)
    if keys:
        ax.legend(
            *zip(*keys, strict=True), loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8
        )
    _light_frame(ax)


def draw_gain(ax: Axes, evidence: Evidence) -> None:
    log_gain = evidence.log_gain
    gain = np.exp(np.sort(log_gain[~np.isnan(log_gain)]))
    # Each problem is a step of equal width. Thinning keeps the first and the last.
    kept = _thinned(np.arange(len(gain)))
    edges, steps = np.append(kept, len(gain)) * 100 / len(gain), np.append(gain[kept], gain[-1])
    ax.fill_between(edges, 1, np.maximum(steps, 1), step="post", color="#C9CED6", lw=0)
    ax.fill_between(edges, 1, np.minimum(steps, 1), step="post", color=_INK, lw=0)
    ax.step(edges, steps, where="post", color=_INK, lw=1.2)
    ax.axhline(1, color=_GREY, lw=0.8)
    if gain[-1] > 8 * gain[0]:
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if gain[-1] < 1e3 * gain[0] else (1,)))
    _plain_numbers(ax.yaxis, "{:.4g}x")
    ax.set(xlim=(0, 100), xlabel=f"% of {len(gain):,} problems, from worst to best")
    ax.set_ylabel("speed-up over the incumbent")
    _light_frame(ax)


def draw_size_curve(ax: Axes, curve: Mapping[int, float], leaves: int, *, held_out: bool) -> None:
    ax.plot(list(curve), list(curve.values()), color=_INK, marker="o", markersize=4, lw=1.4)
    ax.axvline(leaves, color=_GREY, linestyle="--", lw=1, label=f"this table: {leaves}")
    ax.set_xscale("log", base=2)
    _plain_numbers(ax.xaxis, "{:g}")
    ax.yaxis.set_major_locator(MaxNLocator(6))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set(xlabel="most leaves allowed", ylabel=f"{'held-out' if held_out else 'in-sample'} regret")
    ax.legend(frameon=False)
    _light_frame(ax)


def _thinned(rows: Any) -> Any:
    return rows[np.unique(np.linspace(0, len(rows) - 1, min(len(rows), _MOST_POINTS)).round().astype(int))]


def _plain_numbers(axis: Any, form: str) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: form.format(value)))
    axis.set_minor_locator(NullLocator())


def _light_frame(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#EAEAEA", lw=0.6)
    ax.set_axisbelow(True)
