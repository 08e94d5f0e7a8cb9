"""Noise gets one leaf, and a real difference is still found."""

import numpy as np
import pytest

from autotune.learn import FitOptions, fit
from autotune.table import Lookup

GUARDED = {"incumbent": "v0", "guard": 0.05}
BATCHES = [1, 2, 4, 8, 16, 32, 64, 128]


def test_at_most_five_of_a_hundred_noise_tables_get_more_than_one_leaf(sweep):
    split = unsaid = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        deviation, batches = rng.choice([0.01, 0.03, 0.05]), BATCHES[: rng.choice([1, 3, 8])]
        grid = {"m": [256 * (each + 1) for each in range(1 + seed % 30)], "n": batches}
        variants = {f"v{each}": lambda m, n: m * n for each in range(rng.choice([2, 3, 8]))}
        results = sweep(grid, variants, repeats=rng.choice([1, 1, 2, 5]), noise=deviation, seed=seed)
        options = [{}, GUARDED, {"incumbent": "v0"}][rng.integers(3)]
        outcome = fit(results, FitOptions(**options, effort=0.2))
        split += len(outcome.table.leaves()) > 1
        unsaid += "do not differ" not in str(outcome.headline)
    assert split <= 5
    assert unsaid <= 5


def test_noise_keeps_the_incumbent_and_claims_neither_gain_nor_loss(sweep):
    variants = {f"v{each}": lambda **_: 1.0 for each in range(8)}
    outcome = fit(sweep({"m": [512, 1024, 4096], "n": BATCHES}, variants, noise=0.03), FitOptions(**GUARDED))
    assert {Lookup(outcome.table)(1024, n) for n in BATCHES} == {"v0"}
    assert (outcome.evaluation.gain_over_incumbent, outcome.in_sample.comparison.avoided) == (1, 0)
    assert "no difference beyond noise" in str(outcome.headline)


def test_a_slow_variant_does_not_hide_that_the_fast_ones_tie(sweep):
    variants = {"a": lambda **_: 1.0, "b": lambda **_: 1.0, "slow": lambda n, **_: 2.0 + n}
    outcome = fit(sweep({"m": [512, 1024, 4096], "n": BATCHES}, variants, noise=0.03))
    assert (len(outcome.table.leaves()), outcome.tied) == (1, ("a", "b"))


@pytest.mark.parametrize(
    ("wins", "step", "noise"),
    [
        (lambda m, n: n > 8, 0.04, 0.0),
        (lambda m, n: n > 8, 0.08, 0.02),
        (lambda m, n: (n > 8) == (m > 1024), 0.06, 0.005),
        (lambda m, n: (m, n) == (4096, 16), 0.2, 0.005),
    ],
)
def test_a_real_difference_in_single_samples_is_found(sweep, wins, step, noise):
    grid = {"m": [512, 1024, 2048, 4096], "n": BATCHES}
    variants = {"a": lambda m, n: 1.0, "b": lambda m, n: 1 - step if wins(m, n) else 1 + step}
    outcome = fit(sweep(grid, variants, noise=noise))
    lookup = Lookup(outcome.table)
    assert all((lookup(m, n) == "b") == wins(m, n) for m in grid["m"] for n in BATCHES)
    assert not outcome.tied


def test_few_shapes_are_held_out_and_noise_adds_no_leaf_to_a_real_crossover(sweep):
    variants = {"small": lambda m, n: n, "twin": lambda m, n: n, "large": lambda m, n: 11.0}
    outcome = fit(sweep({"m": [512, 1024, 2048, 4096, 8192], "n": BATCHES}, variants, noise=0.03))
    assert (outcome.held_out, outcome.evaluation.problems, len(outcome.table.leaves())) == (True, 40, 2)


def test_a_variant_that_is_much_slower_on_one_problem_does_not_tie(sweep):
    variants = {"a": lambda n: 1.0, "b": lambda n: {1: 1.05, 2: 1.0, 4: 1.34, 8: 0.99}[n]}
    assert not fit(sweep({"n": [1, 2, 4, 8]}, variants)).tied


@pytest.mark.parametrize(("spread", "choice"), [("±0.4%", "b"), ("±15%", "a"), ("", "a")])
def test_the_spread_that_a_file_states_is_the_noise_of_its_figure(sweep, spread, choice):
    results = sweep({"n": [1, 2, 4, 8]}, {"a": lambda n: 1.0, "b": lambda n: 0.88 if n == 8 else 1 + n / 100})
    results.samples["detail"] = spread
    assert Lookup(fit(results, FitOptions(incumbent="a")).table)(8) == choice


@pytest.mark.parametrize("kind", ["outliers", "noisier when small"])
def test_noise_that_is_not_normal_gets_one_leaf_too(sweep, kind):
    split = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)

        def time(m, n, rng=rng):
            deviation = 0.04 if kind != "outliers" and n == 1 else 0.01
            return np.exp(rng.normal(0, deviation) + 0.3 * (kind == "outliers" and rng.random() < 0.03))

        results = sweep({"m": list(range(256, 5000, 256)), "n": BATCHES}, {f"v{e}": time for e in range(4)})
        split += len(fit(results, FitOptions(effort=0.1)).table.leaves()) > 1
    assert split <= 1


def test_a_gain_that_too_few_samples_leave_open_is_stated(sweep):
    outcome = fit(sweep({"n": [1]}, {"v0": lambda n: 11.5, "v1": lambda n: 10.0}), FitOptions(**GUARDED))
    assert "too few to confirm or rule out a gain of up to 1.15x" in str(outcome.headline)


def test_kernels_that_win_by_turns_are_not_noise_where_no_line_of_sizes_shows_the_noise(sweep):
    variants = {"a": lambda **_: 1.0, "b": lambda **sizes: 0.85 if sum(sizes.values()) % 2 else 1.25}
    assert not fit(sweep({axis: [1, 2] for axis in "bmnk"}, variants)).tied
