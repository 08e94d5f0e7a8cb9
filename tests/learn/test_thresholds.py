"""Threshold tables: the exact search, the further cut, shared cases and the guard."""

from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest

from autotune import FitOptions, fit
from autotune.errors import AutotuneError
from autotune.export import export, rule_text
from autotune.learn.thresholds.segments import best_entries, least_cost
from autotune.table import Lookup, Split

BATCHES = (1, 4, 16, 32, 64, 128, 256, 512)
SHAPES = ((512, 512), (512, 2048), (2048, 512), (1024, 8192), (8192, 1024), (4096, 4096))
TYPES = ("q4_0", "q4_K", "q8_0")


def timings(slower):
    """`old` always takes 10 us, and `new` takes `slower(type, m, k, n)` times that."""
    return pd.DataFrame(
        {"arch": "sm_90", "type": type, "m": m, "k": k, "n": n, "variant": variant, "time_us": time}
        for type, (m, k), n in product(TYPES, SHAPES, BATCHES)
        for variant, time in (("old", 10), ("new", 10 * slower(type, m, k, n)))
    )


def fitted(frame, **options):
    return fit(frame, FitOptions(**{"form": "thresholds", "effort": 0.1, **options}))


@pytest.mark.parametrize("seed", range(10))
def test_the_search_finds_what_trying_every_sequence_finds(seed):
    random = np.random.default_rng(seed)
    costs, steps = random.random((6, 3)), np.sort(random.random((5, 2)) / 2)

    def total(entries):
        prices = [step[int(b < a)] for step, (a, b) in zip(steps, pairwise(entries), strict=True) if a != b]
        return costs[range(6), entries].sum() + sum(prices)

    least = min(map(total, product(range(3), repeat=6)))
    assert least_cost(costs, steps) == pytest.approx(least)
    assert total(best_entries(costs, steps)) == pytest.approx(least)


def test_types_with_the_same_threshold_share_a_case_and_no_cut_is_made_for_nothing():
    table = fitted(timings(lambda type, m, k, n: 0.5 if n > (16 if type == "q8_0" else 128) else 2)).table
    assert rule_text(table).splitlines()[:2] == [
        "if type == q8_0: old to n = 16; then new",
        "else: old to n = 128; then new",
    ]
    assert table.outside == "nearest"


def test_one_further_cut_is_made_where_it_pays():
    def wins(m, k, n):
        return n > (16 if m * k < 4e6 else 128)

    table = fitted(timings(lambda type, m, k, n: 0.5 if wins(m, k, n) else 2)).table
    cuts = {(e.feature, e.threshold) for e in table.nodes() if isinstance(e, Split) and e.feature != "n"}
    [(feature, threshold)] = cuts
    assert table.features[feature].text == "m * k" and threshold in (2**21, 2**22)
    lookup = Lookup(table)
    assert all((lookup("q4_0", m, k, n) == "new") == wins(m, k, n) for (m, k), n in product(SHAPES, BATCHES))


def test_each_type_chooses_between_two_positions_of_the_cut():
    def wins(type, m, k, n):
        return n > (16 if m * k < (5e5 if type == "q4_K" else 4e6) else 128)

    table = fitted(timings(lambda *problem: 0.5 if wins(*problem) else 2)).table
    lookup = Lookup(table)
    for type, (m, k), n in product(TYPES, SHAPES, BATCHES):
        assert (lookup(type, m, k, n) == "new") == wins(type, m, k, n)
    code = export(table, "ggml-inline", into="should_use_mmq", returns={"old": "true", "new": "false"})
    assert "return ne11 <= (small_m_x_k ? 16 : 128);" in code
    assert "return ne11 <= (large_m_x_k ? 128 : 16);" in code


@pytest.mark.parametrize(("ratio", "has_gap"), [(1.032, False), (2, True)])
def test_a_gap_in_a_variants_range_needs_a_large_gain(ratio, has_gap):
    frame = timings(lambda type, m, k, n: 2 if n < 16 else ratio if n == 128 else 0.5)
    assert (Lookup(fitted(frame).table)("q4_0", 512, 512, 128) == "old") == has_gap


def test_the_guard_holds_where_a_threshold_would_gain_on_average():
    frame = timings(lambda type, m, k, n: 2 if n < 64 else 1.2 if (m, n) == (4096, 64) else 0.5)
    options = {"incumbent": "old", "split_on": ("type", "n")}
    free, guarded = (Lookup(fitted(frame, guard=guard, **options).table) for guard in (None, 0.05))
    assert [each("q4_0", 4096, 4096, 64) for each in (free, guarded)] == ["new", "old"]
    assert guarded("q4_0", 4096, 4096, 128) == "new"


def test_the_summary_says_what_a_free_tree_gains(cli, tmp_path):
    # One cut cannot follow three size classes.
    limits = {512: 4, 1024: 256, 2048: 256, 4096: 32, 8192: 4}
    timings(lambda type, m, k, n: 0.5 if n > limits[m] else 2).to_csv(tmp_path / "r.csv", index=False)
    done = cli(
        "fit", tmp_path / "r.csv", "--form", "thresholds", "--effort", "0.1", "--out", tmp_path / "t.json"
    )
    gain = done.out.partition("a free tree (--form tree) runs at ")[2].partition("x")[0]
    assert float(gain) > 1.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"along": "type"}, "no numeric axis 'type'"),
        ({"along": "n", "split_on": ("m",)}, "add that axis to --split-on"),
    ],
)
def test_the_axis_must_be_a_size_that_may_be_tested(options, message):
    with pytest.raises(AutotuneError, match=message):
        fitted(timings(lambda *_: 1), **options)


def test_a_sweep_near_the_crossover_is_fitted_and_scored_on_the_whole_grid():
    frame = timings(lambda type, m, k, n: (48 / n) ** 0.5)
    far = frame[(frame.n < 16) | (frame.n > 128)]
    swept = frame.drop(far[(far.m != 512) | (far.k == 512) & (far.type == "q4_0")].index)
    true_gain = np.exp(np.mean([max(0, np.log(n / 48) / 2) for n in BATCHES]))

    found = fitted(swept, incumbent="old", guard=0.05, effort=0.4)

    assert found.headline.gain == pytest.approx(true_gain, rel=0.03)
    assert found.evaluation.gain_over_incumbent < true_gain / 1.05
    assert "estimate" in str(found.headline)


def test_a_small_gain_does_not_bring_back_a_variant_that_the_incumbent_chooses():
    frame = timings(
        lambda type, m, k, n: 2 if n < 16 else 1.08 if (type, m, n) == ("q8_0", 4096, 512) else 0.5
    )
    frame = frame[(frame.type != "q8_0") | (frame.n != 512) | (frame.m == 4096)]
    table = fitted(frame, incumbent='"new" if type == "q4_0" and n > 256 else "old"').table
    assert rule_text(table).splitlines()[0] == "always: incumbent to n = 8; then new"
