"""Margins, guards and earlier tables."""

import itertools

import numpy as np
import pytest

from autotune.errors import AutotuneError
from autotune.expr import parse
from autotune.learn import FitOptions, fit
from autotune.table import INCUMBENT, Lookup

SIZES = [1, 2, 4, 8, 16, 32]


def chosen(results, **options):
    lookup = Lookup(fit(results, FitOptions(**{"incumbent": "old", **options})).table)
    return [lookup(n) for n in SIZES]


def test_the_incumbent_is_left_only_beyond_the_margin(sweep):
    gains = dict(zip(SIZES, (1.5, 1.11, 1.09, 1.05, 1.0, 0.8), strict=True))
    results = sweep({"n": SIZES}, {"old": lambda n: gains[n], "new": lambda n: 1.0})
    assert chosen(results, min_gain=0.1) == ["new"] * 2 + ["old"] * 4
    assert chosen(results) == ["new"] * 4 + ["old"] * 2


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [
        ({}, "old"),
        ({"repeats": 9, "noise": 0.002}, "new"),
        ({"repeats": 3, "noise": 0.1}, "old"),
        ({"repeats": 9, "noise": 0.002, "fingerprint": {"tie": "3%"}}, "old"),
    ],
)
def test_two_percent_is_a_win_only_when_repeats_show_it(sweep, sampling, expected):
    results = sweep({"n": SIZES}, {"old": lambda n: 1.02, "new": lambda n: 1.0}, **sampling)
    assert chosen(results, max_leaves=1) == [expected] * len(SIZES)


def test_a_guard_gives_up_a_gain_in_the_mean_for_one_problem_of_no_weight(sweep):
    variants = {"old": lambda n: 1.0, "new": lambda n: 1.06 if n == 32 else 0.1}
    results = sweep({"n": SIZES}, variants, weight=lambda n: float(n != 32))
    assert chosen(results, max_leaves=1) == ["new"] * 6
    assert chosen(results, max_leaves=1, guard=0.05) == ["old"] * 6
    assert chosen(results, guard=0.05) == ["new"] * 5 + ["old"]


@pytest.mark.parametrize("leaves", [3, 7])
def test_no_measured_problem_breaks_the_guard(sweep, leaves):
    grid = {"type": ["x", "y"], "m": [512, 1024, 2048, 4096], "n": [*SIZES, 64, 128]}
    rng = np.random.default_rng(leaves)
    new = {row: 2 / row[2] ** 0.3 * rng.lognormal(0, 0.25) for row in itertools.product(*grid.values())}
    results = sweep(grid, {"old": lambda **_: 1.0, "new": lambda **axes: new[tuple(axes.values())]})
    table = fit(results, FitOptions(incumbent="old", guard=0.05, max_leaves=leaves, effort=0.3)).table
    lookup = Lookup(table)
    moved = [time for row, time in new.items() if lookup(*row) == "new"]
    assert len(table.leaves()) <= leaves
    assert len(moved) >= 8
    assert max(moved) <= 1.05


def test_under_a_guard_an_unmeasured_size_gets_the_incumbent(sweep):
    results = sweep({"n": SIZES}, {"old": lambda n: 2.0, "new": lambda n: 1.0}, incumbent=parse("'old'"))
    choices = [
        Lookup(fit(results, FitOptions(**options)).table)(999)
        for options in ({}, {"guard": 0.05}, {"guard": 0.05, "outside": "nearest"})
    ]
    assert choices == ["new", "old", "new"]


def test_an_incumbent_that_was_never_timed_is_not_left(sweep):
    results = sweep({"n": SIZES}, {"old": lambda n: None, "new": lambda n: 1.0}, requires={})
    assert chosen(results) == ["old"] * 6


def test_a_refit_changes_only_what_has_to_change(sweep):
    before = sweep({"n": SIZES}, {"a": lambda n: n, "b": lambda n: 3.0})
    earlier = fit(before).table
    assert fit(before, FitOptions(incumbent=earlier)).table.root.ranking[0] is INCUMBENT
    # Now a is a shade faster at 4, which is a tie, and far faster at 32.
    after = sweep({"n": SIZES}, {"a": lambda n: {4: 2.98, 32: 1.0}.get(n, n), "b": lambda n: 3.0})
    assert chosen(after, incumbent=earlier) == ["a", "a", "b", "b", "b", "a"]


def test_a_variant_left_out_is_not_returned_through_the_incumbent(sweep):
    results = sweep({"n": SIZES}, {"old": lambda n: 2.0, "new": lambda n: 1.0})
    table = fit(results, FitOptions(incumbent="old", max_variants=1, outside="incumbent")).table
    assert {Lookup(table)(n) for n in (1, 999)} == {"new"}
    assert chosen(results, max_variants=1, guard=0.05) == ["old"] * 6


def test_a_guard_needs_room_for_the_incumbents_variants(sweep):
    results = sweep({"n": SIZES}, dict.fromkeys("abc", lambda n: 1.0))
    with pytest.raises(AutotuneError, match=r"needs the 2 variants .*\(a, b\)"):
        fit(results, FitOptions(incumbent="'a' if n < 4 else 'b'", guard=0.05, max_variants=1))
