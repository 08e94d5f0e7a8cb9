"""The rows of a comparison, and their Markdown and CSV forms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from autotune.markdown import escaped, markdown_table
from autotune.results.loading import UNKNOWN_ARCH
from autotune.results.model import Run, Status
from autotune.results.text.tidy import MEASURE, spreadsheet_csv
from autotune.results.ties import TIE

SLOWER, FASTER, TIED, NOISE, FAILED, UNPAIRED = (
    "slower",
    "faster",
    "tied",
    "within noise",
    "failed",
    "no pair",
)
SIDE = ("value", "spread", "count", "status")
COLUMNS = (
    "base",
    "variant",
    "speedup",
    "verdict",
    *(f"{side}_{name}" for side in ("base", "variant") for name in SIDE),
)


@dataclass(frozen=True, eq=False)
class Section:
    """The comparison on one space, arch and card. `rows` has the run's axes, then `COLUMNS`."""

    run: Run
    rows: pd.DataFrame

    @property
    def unit(self) -> str:
        return self.run.fingerprint.get(MEASURE) or ("us" if self.run.unit == "us" else "time")


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each variant against the base on every problem, with failures and regressions first."""

    sections: tuple[Section, ...]

    @property
    def rows(self) -> pd.DataFrame:
        """A row for each problem and variant. `speedup` is above 1 where the variant is the faster."""
        frames, places = [], [_place(each.run) for each in self.sections]
        varying = [name for name in places[0] if len({place[name] for place in places}) > 1]
        for section, place in zip(self.sections, places, strict=True):
            # As objects, whole numbers stay whole beside a section that lacks their axis.
            rows = section.rows.astype(dict.fromkeys(section.run.axes, object)) if varying else section.rows
            frames.append(rows.assign(unit=section.unit, **{name: place[name] for name in varying}))
        rows = pd.concat(frames, ignore_index=True)
        return rows[
            list(dict.fromkeys([*varying, *(name for name in rows if name not in (*COLUMNS, "unit")), *rows]))
        ]

    def csv(self) -> str:
        return spreadsheet_csv(self.rows, float_format="%.10g")

    def markdown(self) -> str:
        """Return a summary and a table for each space, arch and card, with a note on the method."""
        blocks = [block for section in self.sections for block in _section(section)]
        return "\n\n".join([*blocks, _method(self.sections)]) + "\n"

    def _repr_markdown_(self) -> str:
        return self.markdown()


def _place(run: Run) -> dict[str, str]:
    return {"space": run.space, "arch": run.arch, "card": run.fingerprint.get("device", "")}


def _section(section: Section) -> list[str]:
    space, arch, card = _place(section.run).values()
    where = space + f" on {arch}" * (arch != UNKNOWN_ARCH) + f" ({card})" * bool(card)
    rows, axes = section.rows, list(section.run.axes)
    lines = [_summary(str(name), part) for name, part in rows.groupby("variant", sort=False)]
    # A side that is always the same variant is named once, in its title.
    named = [side for side in ("base", "variant") if rows[side].nunique() > 1]
    titles = [*axes, *named]
    for side in ("base", "variant"):
        titles += [f"{section.unit} {side if side in named else rows[side].iloc[0]}", "samples"]
    cells = [
        [
            *(row[name] for name in (*axes, *named)),
            *_side(row, "base"),
            *_side(row, "variant"),
            "" if math.isnan(row["speedup"]) else f"{row['speedup']:.3f}",
            row["verdict"],
        ]
        for row in rows.to_dict("records")
    ]
    table = markdown_table([*titles, "speed-up", "verdict"], cells, text_columns=len(axes) + len(named))
    return [f"**{escaped(where)}**", "\n".join(lines), table]


def _summary(variant: str, rows: pd.DataFrame) -> str:
    counts, speedups = rows["verdict"].value_counts(), rows["speedup"].dropna()
    base = rows["base"].iloc[0] if rows["base"].nunique() == 1 else "the incumbent"
    shown = [
        each
        for each in (FAILED, SLOWER, FASTER, TIED, NOISE, UNPAIRED)
        if each in (SLOWER, FASTER, *counts.index)
    ]
    text = f"- {escaped(variant)} against {escaped(base)}: " + ", ".join(
        f"{counts.get(each, 0)} {each}" for each in shown
    )
    if speedups.empty:
        return f"{text}."
    mean = np.exp(np.log(speedups).mean())
    extremes = f"worst {speedups.min():.3f}x, best {speedups.max():.3f}x"
    return f"{text}. Speed-up: geometric mean {mean:.3f}x, {extremes}."


def _side(row: dict[str, Any], side: str) -> tuple[str, object]:
    value, spread, count, status = (row[f"{side}_{name}"] for name in SIDE)
    if not count:
        return "no valid time" if status == Status.OK else status, 0
    # Two decimals, as llama-bench prints, or more for a small number.
    decimals = max(2, 2 - math.floor(math.log10(value)))
    text = f"{value:.{decimals}f}" + ("" if math.isnan(spread) else f" ± {spread:.{decimals}f}")
    return text if status == Status.OK else f"{text}, and {status}", count


def _method(sections: Sequence[Section]) -> str:
    kinds = {
        "Rates are means" if MEASURE in each.run.fingerprint else "Times are medians" for each in sections
    }
    return (
        f"{'. '.join(sorted(kinds))}, ± one standard deviation of the samples; beside one sample, it is the "
        "spread that the file gave for that figure. A speed-up is above 1 where the variant is faster than "
        f"the base. A tie is within {TIE:.0%}, and a larger difference is within noise if it is under "
        "twice its standard error."
    )
