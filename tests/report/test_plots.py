from dataclasses import replace

import numpy as np
import pytest
from matplotlib.collections import LineCollection, PathCollection, PolyCollection, QuadMesh
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from autotune import AutotuneError
from autotune.report import plot_crossover, plot_gain, plot_size_curve, plot_winners
from autotune.table import Leaf, Split

SIZES = np.array([1, 2, 4, 8, 16, 32, 64, 128])


@pytest.fixture
def ax():
    return Figure().add_subplot()


def drawn(ax, kind):
    return [each for each in ax.collections if isinstance(each, kind)]


def key(ax):
    legend = ax.get_legend()
    return {text.get_text(): each for text, each in zip(legend.texts, legend.legend_handles, strict=True)}


def test_a_square_has_the_colour_that_its_fastest_variant_has_in_the_key_and_in_a_curve(ax, results):
    plot_winners(ax, results)
    small, large = (to_rgb(key(ax)[name].get_facecolor()) for name in ("B  small", "A  large"))
    assert [each.get_text() for each in ax.get_yticklabels()] == ["f16", "q4"]
    expected = [[small if n + 1 < flat else large for n in SIZES] for flat in (40, 10)]
    np.testing.assert_allclose(drawn(ax, QuadMesh)[0].get_array(), expected)

    other = Figure().add_subplot()
    plot_crossover(other, results)
    assert to_rgb(key(other)["small"].get_color()) == small != large


def test_the_map_draws_the_tables_boundary_and_marks_where_its_choice_is_slower(ax, results, fitted):
    plot_winners(ax, results, replace(fitted.table, root=Split("n", 8, Leaf(("small",)), Leaf(("large",)))))
    edges = [each.tolist() for each in drawn(ax, LineCollection)[0].get_segments()]
    assert edges == [[[4, 0], [4, 1]], [[4, 1], [4, 2]]]
    # f16 at n = 16 and 32.
    assert drawn(ax, PathCollection)[0].get_offsets().tolist() == [[4.5, 0.5], [5.5, 0.5]]


def test_a_crossover_is_time_over_the_fastest_and_its_band_follows_the_repeats(ax, measure):
    repeats = [("sm_90", "q4", 16, "small", time, "ok") for time in (15, 19)]
    repeats += [("sm_90", "q4", 4, "small", 5, "ok")] * 2
    plot_crossover(ax, measure(more=repeats), where={"type": "q4"})
    _, small = ax.lines
    np.testing.assert_allclose(small.get_ydata(), (SIZES + 1) / np.minimum(SIZES + 1, 10))
    band = drawn(ax, PolyCollection)[1].get_paths()[0].vertices
    widths = {n: np.ptp(np.log(band[band[:, 0] == n, 1])) for n in (4, 16)}
    assert widths[16] > 0.1 > widths[4]


def test_the_gain_curve_has_each_problems_speed_up(ax, results, fitted):
    plot_gain(ax, results, fitted)
    expected = sorted(flat / min(flat, n + 1) for flat in (40, 10) for n in SIZES)
    np.testing.assert_allclose(ax.lines[0].get_ydata()[:-1], expected)


def test_a_table_carries_the_size_curve_of_its_fit(ax, fitted):
    plot_size_curve(ax, fitted.table)
    assert list(ax.lines[0].get_xdata()) == list(fitted.size_curve)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), list(fitted.size_curve.values()), rtol=1e-5)
    assert ax.get_ylabel() == "in-sample regret"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"x": "N"}, "Did you mean 'n'"), ({"where": {"n": 3}}, "n=3"), ({"y": "n"}, "both x and y")],
)
def test_a_slice_that_does_not_exist_is_named(ax, results, options, message):
    with pytest.raises(AutotuneError, match=message):
        plot_winners(ax, results, **options)
