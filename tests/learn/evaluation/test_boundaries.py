"""The problems that a table records for `check`."""

import itertools
from dataclasses import replace

from autotune.learn import FitOptions, fit


def test_the_first_few_recorded_problems_of_a_large_grid_hold_every_pair_of_ends(sweep):
    grid = {"type": list("abc"), "m": list(range(1, 13)), "k": list(range(1, 13)), "n": list(range(1, 13))}
    results = sweep(grid, {"x": lambda n, **_: n, "y": lambda **_: 6.5})
    variants = tuple(replace(each, source_hash="0a") for each in results.run.variants)
    table = fit(replace(results, run=replace(results.run, variants=variants)), FitOptions(effort=0.05)).table
    recorded = [
        tuple(each["problem"]) for key in ("sentinels", "axis_ends") for each in table.provenance[key]
    ]
    assert len(set(recorded)) == len(recorded) < 140
    ends = [grid["type"], [1, 12], [1, 12], [1, 12]]
    for a, b in itertools.combinations(range(4), 2):
        assert {(row[a], row[b]) for row in recorded[:14]} >= set(itertools.product(ends[a], ends[b]))
