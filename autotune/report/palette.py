"""How each variant is drawn. Colour never stands alone: a map adds a letter, and a curve a marker."""

import string
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autotune.learn.data.measurements import Measurements
from autotune.table.display import visible

# Okabe and Ito's seven for colour-blind readers, then colours from Paul Tol's schemes for the rarer winners.
_DISTINCT = ("#E69F00", "#56B4E9", "#009E73", "#CC79A7", "#F0E442", "#0072B2", "#D55E00")
_COLOURS = (
    *_DISTINCT,
    "#882255",
    "#999933",
    "#BBBBBB",
    "#332288",
    "#99DDFF",
    "#FFAABB",
    "#44AA99",
    "#EEDD88",
)
_DARK = {"#0072B2", "#882255", "#332288"}
_MARKERS = "os^Dv<>PXph"
_LONGEST_LABEL = 44


@dataclass(frozen=True)
class Style:
    colour: str
    # Legible on `colour`.
    ink: str
    letter: str
    marker: str


def palette(parts: Sequence[Measurements]) -> dict[str, Style]:
    """Assign styles in order of name, so that other results of the same variants match.

    With more variants, the distinct colours go to those that win most.
    """
    wins: Counter[str] = Counter()
    for part in parts:
        wins.update(dict(zip(part.variants, np.sum(part.log_regret == 0, axis=0).tolist(), strict=True)))
    names = sorted(wins, key=lambda name: (-wins[name] if len(wins) > len(_DISTINCT) else 0, name))
    styles = {}
    for slot, name in enumerate(names):
        colour, (lap, letter) = _COLOURS[slot % len(_COLOURS)], divmod(slot, 26)
        styles[name] = Style(
            colour,
            "#FFFFFF" if colour in _DARK else "#111111",
            f"{string.ascii_uppercase[letter]}{lap or ''}",
            _MARKERS[slot % len(_MARKERS)],
        )
    return styles


def label(text: object, longest: int = _LONGEST_LABEL) -> str:
    """Shorten and escape a name for Matplotlib, which reads text between dollar signs as a formula."""
    shown = visible(text)
    if len(shown) > longest:
        shown = f"{shown[: longest // 2]}\N{HORIZONTAL ELLIPSIS}{shown[1 - longest // 2 :]}"
    return shown.replace("$", r"\$")


def title(text: str, width: int) -> str:
    """Wrap a title onto at most six lines."""
    return "\n".join(label(line, width) for line in textwrap.wrap(visible(text), width, max_lines=6))
