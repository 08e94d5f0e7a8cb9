"""The plots of one section of the page, as images that need no other file."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from autotune.learn import Fit
from autotune.report.curves import draw_crossover, draw_gain, draw_size_curve
from autotune.report.evidence import Evidence, recorded
from autotune.report.slices import across, is_category, row_axes, slices, varied
from autotune.report.winner_map import draw_winners, lay_out

# Text stays text, which is small and quick to write; and equal figures get equal bytes.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "autotune", "font.size": 9.5}
_CROSSOVERS = 4
# With fewer problems, two curves say as much.
_MANY_PROBLEMS = 1_000


@dataclass(frozen=True)
class Figures:
    """The plots of one section, each as a `data:` URL."""

    gain: str | None
    maps: list[str]
    crossovers: list[str]
    size_curve: str | None


def figures(evidence: Evidence, fit: Fit | None) -> Figures:
    measurements, table = evidence.measurements, evidence.table
    gain = size_curve = None
    maps, crossovers = [], []
    if not np.isnan(evidence.log_gain).all():
        gain = _image(partial(draw_gain, evidence=evidence), 10.5, 2.8)
    if table is not None:
        curve, held_out = recorded(fit or table)
        if len(curve) > 1:
            draw = partial(draw_size_curve, curve=curve, leaves=len(table.leaves()), held_out=held_out)
            size_curve = _image(draw, 5.2, 2.9)
    if varied(measurements):
        x = across(measurements)
        for y in row_axes(measurements, x):
            grid = lay_out(evidence, x, y, *slices(measurements, [x, *y]))
            legend = min(len(measurements.variants), grid.squares.size, 24) + 4
            height = max(1.2 + 0.22 * len(grid.squares), 0.5 + 0.2 * legend)
            maps.append(_image(partial(draw_winners, evidence=evidence, grid=grid), 10.5, height))
        if not is_category(measurements, x):
            most = _CROSSOVERS if len(measurements) >= _MANY_PROBLEMS else 2
            crossovers = [
                _image(partial(draw_crossover, evidence=evidence, x=x, part=part), 5.6, 2.9)
                for part in slices(measurements, [x], most=most)
                if len(part.rows) > 1
            ]
    return Figures(gain, maps, crossovers, size_curve)


def _image(draw: Callable[[Axes], None], width: float, height: float) -> str:
    """Draw a plot as a `data:` URL. Unlike inline SVG, it cannot run scripts or clash with ids."""
    svg = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure((width, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
