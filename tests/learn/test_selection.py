"""Cliffs in the timings, and the size of the tree."""

import itertools
import logging

import pytest

from autotune.learn import FitOptions, fit
from autotune.table import Lookup

GUARDED = {"incumbent": "skinny", "guard": 0.05}
SIZES = [1024, 4096, 8192, 16384, 65536, 98304, 131072, 163840]


def loses(m, n, k):
    """The regions in which vLLM's skinny kernel was reported to lose (vllm-project/vllm 50636)."""
    return (n == 5 and m > 8192) or (k == 256 and m >= (131072 if n == 2 else 98304))


VARIANTS = {"skinny": lambda **axes: 1 / 0.85 if loses(**axes) else 1 / 1.19, "fallback": lambda **_: 1.0}


@pytest.mark.parametrize("options", [{}, GUARDED])
def test_adjacent_measurements_pin_a_threshold(sweep, options):
    results = sweep({"m": [*SIZES, 8193], "n": [1, 2, 3, 4, 5], "k": [256, 7168]}, VARIANTS)
    lookup = Lookup(fit(results, FitOptions(**options)).table)
    for k in (256, 7168):
        assert [lookup(m, 5, k) for m in (8192, 8193, 9000)] == ["skinny", "fallback", "fallback"]


def test_an_exact_rule_is_kept_where_the_model_of_time_smooths_over_its_cliffs(sweep):
    def base(m, n, k):
        return 6 + m * k / 3e6

    variants = {"skinny": lambda **axes: base(**axes) * VARIANTS["skinny"](**axes), "fallback": base}
    results = sweep({"m": [*SIZES, 8193], "n": [1, 2, 3, 4, 5], "k": [256, 7168]}, variants)
    outcome = fit(results, FitOptions(**GUARDED))
    assert outcome.in_sample.regret.worst == 1
    assert [Lookup(outcome.table)(m, 5, 256) for m in (8192, 8193)] == ["skinny", "fallback"]


@pytest.mark.parametrize("options", [{}, GUARDED])
@pytest.mark.parametrize("edge", [3000, 8192])
def test_a_cliff_among_smooth_crossovers_is_pinned_too(sweep, options, edge):
    variants = {
        "skinny": lambda m, k, n: (n / 40) ** 0.3 * (k / 1000) ** 0.25 * (1.5 if m > edge else 1),
        "fallback": lambda **_: 1.0,
    }
    grid = {
        "m": [512, 1024, edge, edge + 1, 20000, 65536],
        "k": [256, 700, 2048, 5000],
        "n": [1, 4, 9, 20, 64],
    }
    lookup = Lookup(fit(sweep(grid, variants, noise=0.005), FitOptions(**options, effort=0.4)).table)
    for k, n in itertools.product(grid["k"], grid["n"]):
        if 0.75 < variants["skinny"](edge, k, n) < 0.9:
            assert (lookup(edge, k, n), lookup(edge + 1, k, n)) == ("skinny", "fallback")


def test_no_region_that_a_small_tree_can_serve_is_missed_and_the_size_is_explained(sweep):
    grid = {"m": SIZES, "n": [1, 2, 3, 4, 5], "k": [256, 7168]}
    outcome = fit(sweep(grid, VARIANTS), FitOptions(**GUARDED))
    assert outcome.in_sample.regret.worst == 1
    lowest = min(outcome.size_curve, key=outcome.size_curve.get)
    assert len(outcome.table.leaves()) == lowest or f"lowest at {lowest}" in outcome.size_reason


def test_a_long_fit_reports_its_steps(sweep, caplog, monkeypatch):
    monkeypatch.setattr("autotune.learn.progress._MANY_CELLS", 8)
    with caplog.at_level(logging.INFO, "autotune"):
        fit(sweep({"m": [1, 2], "n": [1, 64]}, {"a": lambda m, n: n, "b": lambda m, n: 8.0}))
    assert "fitting 4 problems and 2 variants: validating, fold 2" in caplog.text
