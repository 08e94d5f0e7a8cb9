"""Noise gets one leaf, and a real difference is still found."""

import numpy as np
import pytest

from autotune.learn import FitOptions, fit
from autotune.learn.data.measurements import summarise
from autotune.learn.evaluation.noise import NoiseTest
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


NOISES = {
    "outliers": lambda rng, n: rng.standard_t(3) * 0.02,
    "noisier when small": lambda rng, n: rng.normal(0, 0.1 if n == 1 else 0.02),
    "large": lambda rng, n: rng.normal(0, 0.09),
}


def noise_test(sweep, kind, seed, *, gain=0.0, slow=False):
    """Return whether scattered shapes differ, and the ties. `v1` gains on large shapes of the last batch."""
    rng = np.random.default_rng(seed)
    grid = {"m": sorted(rng.choice(range(64, 9000, 64), 20, replace=False).tolist()), "n": [1, 8]}

    def variant(lead):
        return lambda m, n: np.exp(NOISES[kind](rng, n) - lead * (n == 8 and m >= grid["m"][-8]))

    variants = {f"v{each}": variant(gain * (each == 1)) for each in range(4)}
    measurements = summarise(sweep(grid, variants | ({"slow": lambda m, n: 3.0} if slow else {})))
    test, chosen = NoiseTest(measurements), np.full(40, measurements.variants.index("v0"))
    return test.finds_a_difference(chosen), test.tied_with(chosen)


@pytest.mark.parametrize("slow", [False, True])
@pytest.mark.parametrize("kind", NOISES)
def test_at_most_one_table_in_twenty_differs_under_any_noise(sweep, kind, slow):
    outcomes = [noise_test(sweep, kind, seed, slow=slow) for seed in range(60)]
    assert sum(differs for differs, _ in outcomes) <= 3
    assert sum(tied == ("v0", "v1", "v2", "v3") for _, tied in outcomes) >= 54


def test_a_gain_in_one_corner_is_found_among_outliers(sweep):
    assert sum(noise_test(sweep, "outliers", seed, gain=0.2)[0] for seed in range(20)) >= 18


@pytest.mark.parametrize(("time", "repeats"), [(0.6, 1), (0.9, 5)])
def test_a_lone_win_is_found_if_it_is_large_or_repeated(sweep, time, repeats):
    variants = {"a": lambda m, n: 1.0, "b": lambda m, n: time if (m, n) == (1024, 8) else 1.0}
    results = sweep({"m": [512, 1024, 4096], "n": BATCHES}, variants, noise=0.01, repeats=repeats)
    assert NoiseTest(summarise(results)).finds_a_difference(np.zeros(24, int))


def test_large_differences_without_a_pattern_are_not_noise(sweep):
    variants = {"a": lambda type, n: 1.0, "b": lambda type, n: 0.75 if type in "bdg" else 1.3}
    results = sweep({"type": list("abcdefgh"), "n": [1, 2]}, variants)
    assert NoiseTest(summarise(results)).finds_a_difference(np.zeros(16, int))


def test_a_gain_that_too_few_samples_leave_open_is_stated(sweep):
    outcome = fit(sweep({"n": [1]}, {"v0": lambda n: 11.5, "v1": lambda n: 10.0}), FitOptions(**GUARDED))
    assert "too few to confirm or rule out a gain of up to 1.15x" in str(outcome.headline)


def test_kernels_that_win_by_turns_are_not_noise_where_no_line_of_sizes_shows_the_noise(sweep):
    variants = {"a": lambda **_: 1.0, "b": lambda **sizes: 0.85 if sum(sizes.values()) % 2 else 1.25}
    assert not fit(sweep({axis: [1, 2] for axis in "bmnk"}, variants)).tied
