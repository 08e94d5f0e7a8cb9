"""What a fit adds when it has many shapes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from autotune.learn import FitOptions, evaluate, fit
from autotune.learn.data.measurements import summarise
from autotune.learn.data.pins import pinned_pairs
from autotune.learn.tree.builder import Branch
from autotune.learn.tree.search import with_shrunken_rankings
from autotune.results.frames import imported
from tests.learn.tree.problems import builder_for, sizes

TWO_LEAVES = FitOptions(max_leaves=2, group_by=tuple("abcd"))


def test_a_leaf_orders_variants_that_it_never_compared_as_its_parent_does():
    nan = np.nan
    builder = builder_for({"n": np.arange(4)}, np.array([[0, 1, nan]] * 2 + [[nan, 5, 0]] * 2))
    root = builder.stump(np.arange(3))
    careless = builder.losses.ranking(np.arange(3))
    root.test, root.children = (
        builder.bins.up_to(1),
        (Branch(root.rows, careless), Branch(root.rows, root.ranking)),
    )
    builder.route(root, root.rows)
    assert with_shrunken_rankings(builder, root).children[0].ranking.order.tolist() in ([0, 2, 1], [2, 0, 1])


@pytest.fixture
def deep_from_100_groups(monkeypatch):
    monkeypatch.setattr("autotune.learn.selection._FEWEST_FOR_DEEP", 100)
    monkeypatch.setattr("autotune.learn.tree.oblique._FEWEST_PROBLEMS", 100)
    monkeypatch.setattr("autotune.learn.selection._PLAIN_RULE", (1, 25))
    monkeypatch.setattr("autotune.learn.selection._LIKELY_RULE", (1, 25))
    monkeypatch.setattr("autotune.learn.surrogate.network._STEPS", 400)


def results_of_a_power_law(seed, kinds=3):
    """Each of the `kinds` of problem has two variants of its own. No plain product parts them."""
    frame = pd.DataFrame(sizes(150, seed)).assign(n=1)
    gap = (frame["a"] ** 3 * frame["b"] / frame["c"] ** 2 / 150**2) ** 0.1
    parts = [
        frame.assign(variant=f"{name}{kind}", time=time)[kind::kinds]
        for kind in range(kinds)
        for name, time in (("x", gap), ("y", 1.0))
    ]
    return imported(pd.concat(parts), list("abcd"), arch="gfx908")


def test_a_deep_fit_of_sparse_results_holds_on_new_shapes(deep_from_100_groups):
    outcome = fit(results_of_a_power_law(1), TWO_LEAVES)
    assert outcome.patchy and outcome.table.features[outcome.table.root.feature].calls("log2")
    assert evaluate(outcome, results_of_a_power_law(2)).regret.geomean < 1.002


@pytest.mark.parametrize(("kinds", "derived"), [(1, True), (3, False)], ids=["dense", "no-derived"])
def test_other_deep_fits_keep_to_plain_tests(deep_from_100_groups, kinds, derived):
    table = fit(results_of_a_power_law(1, kinds), replace(TWO_LEAVES, derived_features=derived)).table
    assert len(table.leaves()) == 2
    assert not any(each.calls("log2") for each in table.features.values())


def test_among_many_shapes_a_step_is_pinned_and_roughness_is_not(sweep):
    def pins(time):
        results = sweep({"m": list(range(2048, 2560, 32)), "n": [1]}, {"a": time, "b": lambda **_: 1.0})
        measured = summarise(results)
        return measured.problems["m"][pinned_pairs(measured, many_shapes=True)].tolist()

    assert pins(lambda m, n: 0.5 if m <= 2304 else 2.0) == [[2304, 2336]]
    assert pins(lambda m, n: 0.5 if m % 96 else 2.0) == []
