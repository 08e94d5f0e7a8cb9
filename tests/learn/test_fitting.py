"""The trees that a fit finds, on made-up times whose best rule is known."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from autotune.errors import AutotuneError
from autotune.expr import Version, parse
from autotune.learn import FitOptions, evaluate, fit
from autotune.results.loading import load_results
from autotune.results.model import Results
from autotune.table import Lookup, Split, SubsetSplit, Tool, Variant
from autotune.table.storage import to_json

POWERS = [2**each for each in range(10)]
SHAPES = {"m": [512, 1024, 3072, 8192], "k": [256, 1536, 4096], "n": POWERS}
CROSSOVER = {"small": lambda n, **_: n, "large": lambda n, **_: 11.0}
SMOOTH = {"a": lambda m, k, n: (m * k) ** 0.2, "b": lambda m, k, n: 50 / n**0.3}


def test_one_crossover_gives_two_leaves_and_no_features(sweep):
    outcome = fit(sweep(SHAPES, CROSSOVER, repeats=3, noise=0.01))
    root = outcome.table.root
    assert (root.feature, root.threshold, root.yes.ranking, root.no.ranking) == (
        *("n", 8),
        *(("small", "large"), ("large", "small")),
    )
    assert outcome.table.features == {}
    assert (outcome.held_out, outcome.group_by, outcome.families) == (True, ("m", "k"), 12)
    assert outcome.size_curve[1] > 1.3
    assert outcome.size_curve[2] == outcome.evaluation.regret.geomean == 1


def test_a_product_of_sizes_is_found(sweep):
    variants = {"a": lambda m, k, n: 1.0, "b": lambda m, k, n: 2.0 if m * k * n <= 2**26 else 0.5}
    table = fit(sweep(SHAPES, variants)).table
    assert [expr.text for expr in table.features.values()] == ["m * k * n"]
    assert (len(table.leaves()), table.root.threshold) == (2, 2**26)


def test_divisibility_by_a_tile_is_found(sweep):
    variants = {"tiled": lambda n: 1.0 if n % 64 == 0 else 2.0, "plain": lambda n: 1.5}
    lookup = Lookup(fit(sweep({"n": range(16, 700, 16)}, variants)).table)
    assert [lookup(n) for n in (640, 641, 650, 1024, 1056)] == ["tiled", "plain", "plain", "tiled", "plain"]


def test_categories_are_split_by_subsets(sweep):
    variants = {"a": lambda type, n: 1.0, "b": lambda type, n: 0.5 if type in "bdg" else 2.0}
    table = fit(sweep({"type": list("abcdefgh"), "n": [1, 2]}, variants)).table
    assert (len(table.leaves()), table.root.values) == (2, ("b", "d", "g"))


def test_a_rule_that_no_first_split_helps_is_found(sweep):
    variants = {"a": lambda x, n: 1.0, "b": lambda x, n: 0.5 if (x < 0.25) == (n <= 4) else 2.0}
    outcome = fit(sweep({"x": [0.11, 0.17, 0.33, 0.41], "n": [2, 4, 8, 16]}, variants))
    assert (len(outcome.table.leaves()), outcome.evaluation.regret.worst) == (4, 1)
    assert {node.threshold for node in outcome.table.nodes() if isinstance(node, Split)} == {0.2, 4}


@pytest.mark.parametrize("seed", range(10))
def test_clear_winners_are_all_found_whatever_their_conditions(sweep, seed):
    rng, sizes = np.random.default_rng(seed), range(6)
    times = {name: rng.permutation(6) + 1 + slot / 3 for slot, name in enumerate("abcde")}
    first = dict(zip(times, [0, *rng.integers(5, size=4)], strict=True))
    variants = {name: lambda n, name=name: times[name][n] if n >= first[name] else None for name in times}
    results = sweep({"n": sizes}, variants, requires={name: f"n >= {low}" for name, low in first.items()})
    assert fit(results).evaluation.regret.worst == pytest.approx(1)


def test_noise_alone_makes_no_split(sweep):
    same = {"a": lambda **_: 1.0, "b": lambda **_: 1.0}
    assert len(fit(sweep({"n": range(1, 40)}, same, noise=0.005)).table.leaves()) == 1


def test_weights_decide_what_a_small_tree_serves(sweep):
    def only_choice(weight):
        return fit(sweep({"n": POWERS}, CROSSOVER, weight=weight), FitOptions(max_leaves=1)).table.overall[0]

    assert only_choice(None) == "large"
    assert only_choice(lambda n: 100.0 if n == 1 else 1.0) == "small"


def test_a_smooth_boundary_is_followed_on_unseen_shapes(sweep):
    outcome = fit(sweep(SHAPES, SMOOTH, repeats=2, noise=0.01), FitOptions(max_leaves=8, effort=0.2))
    unseen = sweep({"m": [768, 2048, 6144], "k": [512, 2048], "n": POWERS}, SMOOTH)
    assert len(outcome.table.leaves()) <= 8
    assert evaluate(outcome.table, unseen).regret.geomean < 1.005


def test_held_out_regret_does_not_credit_what_only_memory_can_give(sweep):
    shapes = range(1000, 25_000, 1000)
    luck = dict(zip(shapes, np.random.default_rng(0).permutation([0.5, 2.0] * 12), strict=True))
    results = sweep({"m": shapes, "n": [1, 2, 4]}, {"a": lambda m, n: 1.0, "b": lambda m, n: luck[m]})
    outcome = fit(results, FitOptions(max_leaves=16, effort=0.6))
    assert outcome.in_sample.regret.geomean < 1.1 < 1.25 < outcome.evaluation.regret.geomean
    assert outcome.table.provenance["regret"]["geomean"] == pytest.approx(outcome.evaluation.regret.geomean)


def test_split_on_limits_the_tests_and_the_ranges(sweep):
    variants = {"a": lambda type, n: 1.0, "b": lambda type, n: (0.5 if type == "x" else 1.5) + (n == 4)}
    table = fit(sweep({"type": ["x", "y"], "n": POWERS}, variants), FitOptions(split_on=("type",))).table
    assert isinstance(table.root, SubsetSplit)
    assert len(table.leaves()) == 2
    assert (table.axes[1].low, table.axes[1].high) == (None, None)


def test_max_variants_keeps_the_set_that_serves_best(sweep):
    variants = {**CROSSOVER, "middling": lambda n: 1.2 * min(n, 11.0)}
    results = sweep({"n": POWERS}, variants)
    one, two = (fit(results, FitOptions(max_variants=count)) for count in (1, 2))
    assert [each.name for each in one.table.variants] == ["middling"]
    assert [each.name for each in two.table.variants] == ["small", "large"]
    assert two.never_win == two.left_out == ("middling",)


def test_max_variants_leaves_no_problem_without_one(sweep):
    variants = {"fast": lambda n: 1.0 if n < 512 else None, "slow": lambda n: 5.0}
    assert fit(sweep({"n": POWERS}, variants), FitOptions(max_variants=1)).table.overall == ("slow",)


def test_the_order_of_the_samples_changes_no_byte(sweep):
    results = sweep({**SHAPES, "m": [512, 4096]}, SMOOTH, repeats=3, noise=0.02)
    shuffled = Results(results.run, results.samples.sample(frac=1, random_state=1))
    options = FitOptions(max_leaves=4, effort=0.2)
    assert to_json(fit(results, options).table) == to_json(fit(shuffled, options).table)


def test_the_table_carries_the_run(sweep):
    results = sweep(
        {"n": POWERS},
        CROSSOVER,
        features={"twice": parse("2 * n"), "limit": parse("twice + 1"), "unread": parse("n + 1")},
        facts={"arch.wide": True},
        toolchain={"lib": Tool(Version(2))},
        fingerprint={"device": "Card"},
        notes=("A note.",),
    )
    variants = (Variant("small", parse("limit < 9999 and arch.wide"), None, "abc", {"tile": 8}, "K_SMALL"),)
    table = fit(Results(replace(results.run, variants=variants), results.samples)).table
    assert table.variants[0] == variants[0]
    assert list(table.features) == ["twice", "limit"]
    assert (table.facts, table.toolchain) == (results.run.facts, results.run.toolchain)
    expected = {"device": "Card", "notes": ["A note."], "problems": 10, "samples": 20}
    assert {key: table.provenance[key] for key in expected} == expected
    assert table.provenance["regret"] == {"geomean": 1, "p99": 1, "worst": 1, "held_out": False}


def test_times_that_cannot_be_are_dropped_with_a_count(sweep, caplog):
    faults = {1: 0.0, 2: -1.0, 4: np.inf}
    results = sweep({"n": POWERS}, {"a": lambda n: 1.0, "b": lambda n: faults.get(n, 2.0)}, requires={})
    lookup = Lookup(fit(results).table)
    assert {lookup(n) for n in POWERS} == {"a"}
    assert "dropped 3 samples" in caplog.text


def test_results_without_an_axis_give_their_ranking(sweep):
    results = sweep({}, {"slow": lambda: 2.0, "fast": lambda: 1.0, "faulty": lambda: 0.0})
    assert fit(results).table.root.ranking == ("fast", "slow", "faulty")


def test_the_least_effort_holds_nothing_out_and_says_so(sweep):
    outcome = fit(sweep(SHAPES, SMOOTH), FitOptions(effort=0.01))
    assert outcome.table.provenance["regret"]["held_out"] is False
    assert outcome.evaluation.regret.geomean < 1.02


def test_results_without_a_valid_time_are_refused(sweep):
    with pytest.raises(AutotuneError, match="no valid time"):
        fit(sweep({"n": [1]}, {"a": lambda n: 0.0}))


@pytest.mark.parametrize("seed", range(0, 12, 2))
def test_any_scrap_of_a_sweep_gives_a_table_that_answers(sweep, seed):
    grid = {"type": ["x", "y"], "m": [512, 1024, 4096], "n": [1, 8, 64]}
    variants = {
        "vec": lambda n, **_: n if n <= 8 else None,
        "tile": lambda **_: 6.0,
        "blas": lambda m, **_: m / 99,
    }
    results = sweep(
        grid, variants, requires={"vec": "n <= 8"}, incumbent=parse("'vec' if n <= 8 else 'tile'")
    )
    scrap = Results(results.run, results.samples.sample(1 + seed * 2, random_state=seed))
    table = fit(scrap, FitOptions(guard=0.05)).table
    to_json(table)
    assert None not in itertools.starmap(Lookup(table), itertools.product(*grid.values()))


def test_ggml_shapes_that_were_not_fitted_lose_under_one_percent():
    folder = Path(__file__).parents[2] / "results" / "ggml-h100"
    first, second = (load_results(folder / f"run{number}.csv.gz")[0] for number in (1, 2))
    types, unseen = ["q4_0", "q4_K", "q6_K", "iq2_xs"], [1024, 3584, 5120, 14336]
    seen = first.samples[first.samples["type"].isin(types) & ~first.samples["m"].isin(unseen)]
    rest = second.samples[second.samples["type"].isin(types) & second.samples["m"].isin(unseen)]
    table = fit(Results(first.run, seen), FitOptions(max_leaves=16, effort=0.2)).table
    assert evaluate(table, Results(second.run, rest)).regret.geomean < 1.01
    assert all(type(node.threshold) is int for node in table.nodes() if isinstance(node, Split))
