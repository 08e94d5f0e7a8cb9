"""Cells that failed, and cells that were never measured."""

import itertools

import numpy as np
import pytest

from autotune.learn import FitOptions, fit
from autotune.results.model import Results, Status
from autotune.table import Lookup

GRID = {"type": ["x", "y", "z"], "n": [1, 2, 4, 8, 16, 32, 64, 128]}


@pytest.mark.parametrize("options", [{}, {"max_leaves": 1}, {"incumbent": "fast", "guard": 0.05}])
def test_a_variant_is_kept_from_its_failure_up_to_the_next_passes(sweep, options):
    variants = {
        "fast": lambda type, n: Status.WRONG if (type, n) == ("y", 16) else 1.0,
        "slow": lambda **_: 2.0,
    }
    table = fit(sweep(GRID, variants), FitOptions(**options)).table
    lookup = Lookup(table)
    assert [lookup("y", n) for n in (8, 9, 16, 31, 32)] == ["fast", "slow", "slow", "slow", "fast"]
    assert lookup("x", 16) == "fast"
    assert Lookup(table, available=["fast"])("y", 16) is None


def test_failures_on_ragged_sizes_bar_every_ragged_size(sweep):
    variants = {"fast": lambda n: Status.CRASHED if n % 8 else 1.0, "slow": lambda n: 2.0}
    lookup = Lookup(fit(sweep({"n": [8, 12, 16, 20, 24, 33, 40, 64]}, variants)).table)
    assert [lookup(n) for n in (12, 48, 49, 1001)] == ["slow", "fast", "slow", "slow"]


@pytest.mark.parametrize("failures", [[1000], [1000, 2000], [1023, 1025, 4097]])
def test_a_failure_on_every_ragged_size_tried_bars_them_all(sweep, failures):
    variants = {"fast": lambda n: Status.WRONG if n % 512 else 1.0, "slow": lambda n: 2.0}
    lookup = Lookup(fit(sweep({"n": sorted([512, 1024, 2048, 8192, *failures])}, variants)).table)
    assert [lookup(n) for n in (3000, 3072, 3328, 100)] == ["slow", "fast", "slow", "slow"]


def test_ragged_sizes_are_barred_only_for_the_type_that_failed_on_them(sweep):
    variants = {
        "fast": lambda type, n: Status.WRONG if (type, n) == ("x", 100) else 1.0,
        "slow": lambda **_: 2.0,
    }
    lookup = Lookup(fit(sweep({"type": ["x", "y"], "n": [64, 100, 128, 512]}, variants)).table)
    assert [lookup("x", 300), lookup("x", 320), lookup("y", 300)] == ["slow", "fast", "fast"]


def test_a_ragged_failure_above_every_pass_bars_the_larger_sizes_too(sweep):
    variants = {"fast": lambda n: Status.OUT_OF_MEMORY if n > 128 else 1.0, "slow": lambda n: 2.0}
    assert Lookup(fit(sweep({"n": [64, 128, 1000]}, variants)).table)(1024) == "slow"


def test_scattered_failures_are_never_chosen_and_cost_no_passed_cell(sweep):
    rng = np.random.default_rng(0)
    broken = {row for row in itertools.product(*GRID.values()) if rng.random() < 0.3}
    variants = {
        "fast": lambda type, n: Status.TIMEOUT if (type, n) in broken else 1.0,
        "slow": lambda **_: 2.0,
    }
    lookup = Lookup(fit(sweep(GRID, variants)).table)
    assert {row for row in itertools.product(*GRID.values()) if lookup(*row) == "slow"} == broken


def test_a_variant_that_always_failed_is_in_no_ranking(sweep):
    table = fit(sweep(GRID, {"broken": lambda **_: Status.COMPILE_ERROR, "slow": lambda **_: 2.0})).table
    assert Lookup(table).explain({"type": "new", "n": 3}).ranking == ("slow",)


def test_the_region_of_an_imported_variant_is_bounded_only_where_it_is_narrower(sweep):
    variants = {"vec": lambda type, n: 1.0 if n <= 8 and type != "z" else None, "tile": lambda **_: 2.0}
    results = sweep(GRID, variants)
    outcome = fit(results)
    assert [str(each.measured) for each in outcome.table.variants] == [
        "type in ('x', 'y') and n <= 8",
        "None",
    ]
    assert [Lookup(outcome.table)("x", n) for n in (8, 9)] == ["vec", "tile"]
    given = fit(results, FitOptions(requires={"vec": "n <= 12"}))
    assert (given.regions, str(given.table.variants[0].requires)) == ({}, "n <= 12")


def test_scattered_gaps_make_no_region_and_hide_no_real_one(sweep):
    grid = {"type": list("abcdef"), "n": range(1, 25)}
    results = sweep(grid, {"vec": lambda type, n: 1.0 if n <= 8 else None, "tile": lambda **_: 2.0})
    gaps = Results(results.run, results.samples.sample(frac=0.7, random_state=0))
    assert {name: str(region) for name, region in fit(gaps).regions.items()} == {"vec": "n <= 8"}


def test_a_variant_that_won_its_only_cell_is_not_assumed_fast_elsewhere(sweep):
    variants = {"lucky": lambda type, n: 0.9 if (type, n) == ("x", 1) else None, "known": lambda **_: 1.0}
    lookup = Lookup(fit(sweep(GRID, variants, requires={})).table)
    assert [row for row in itertools.product(*GRID.values()) if lookup(*row) == "lucky"] == [("x", 1)]


def test_a_record_of_a_few_variants_a_problem_ranks_them_all_and_infers_no_region(sweep):
    rng, names = np.random.default_rng(0), "abcdefgh"
    applied = {n: rng.choice(8, 3, replace=False) for n in range(1, 200)}
    variants = {
        name: lambda n, slot=slot: 1.5**slot if slot in applied[n] else None
        for slot, name in enumerate(names)
    }
    outcome = fit(sweep({"n": list(applied)}, variants))
    assert (outcome.patchy, outcome.regions) == (True, {})
    assert outcome.table.root.ranking[:5] == tuple("abcde")
    assert outcome.evaluation.regret.worst == 1
