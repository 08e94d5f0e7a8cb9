"""What a fit adds when it has many shapes."""

import numpy as np
import pandas as pd

from autotune.expr import parse
from autotune.learn import FitOptions, evaluate, fit
from autotune.learn.data.measurements import summarise
from autotune.learn.data.pins import pinned_pairs
from autotune.learn.tree.bins import Bins, Feature
from autotune.learn.tree.builder import Branch, TreeBuilder
from autotune.learn.tree.oblique import with_oblique_tests
from autotune.learn.tree.rankings import Losses
from autotune.learn.tree.search import with_shrunken_rankings
from autotune.results.frames import imported


def sizes(count, seed=0):
    rng = np.random.default_rng(seed)
    return {name: np.exp(rng.uniform(2, 8, count)).astype(np.int64) for name in "abcd"}


def builder_for(problems, loss):
    features = [Feature(name, parse(name)) for name in problems]
    return TreeBuilder(Bins(features, problems, 48), Losses(loss), 0.01)


def test_a_test_of_one_size_becomes_the_ratio_that_decides():
    problems = sizes(2000)
    gap = np.log(problems["a"] * problems["b"] / problems["c"] / 150)
    builder = builder_for(problems, np.maximum(np.column_stack([gap, -gap]), 0))
    tree = builder.stump(np.arange(2))
    builder.grow(tree, 2)
    better, refined = with_oblique_tests(builder, tree, problems, ())
    assert better.bins.features[refined.test.feature].expr == parse("a * b // c")
    assert better.loss(refined) < builder.loss(tree) / 100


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


def test_a_deep_fit_of_sparse_results_holds_on_new_shapes(monkeypatch):
    def results(seed):
        frame = pd.DataFrame(sizes(150, seed)).assign(n=1)
        gap = (frame["a"] * frame["b"] / frame["c"] / 150) ** 0.2
        parts = [
            frame.assign(variant=f"{name}{kind}", time=time)[kind::3]
            for kind in range(3)
            for name, time in (("x", gap), ("y", 1.0))
        ]
        return imported(pd.concat(parts), list("abcd"), arch="gfx908")

    monkeypatch.setattr("autotune.learn.selection._FEWEST_FOR_DEEP", 100)
    monkeypatch.setattr("autotune.learn.selection._PLAIN_RULE", (1, 25))
    monkeypatch.setattr("autotune.learn.selection._LIKELY_RULE", (1, 25))
    monkeypatch.setattr("autotune.learn.surrogate.network._STEPS", 400)
    outcome = fit(results(1), FitOptions(max_leaves=2, group_by=tuple("abcd")))
    assert outcome.patchy
    assert evaluate(outcome, results(2)).regret.geomean < 1.005


def test_among_many_shapes_a_step_is_pinned_and_roughness_is_not(sweep):
    def pins(time):
        results = sweep({"m": list(range(2048, 2560, 32)), "n": [1]}, {"a": time, "b": lambda **_: 1.0})
        measured = summarise(results)
        return measured.problems["m"][pinned_pairs(measured, many_shapes=True)].tolist()

    assert pins(lambda m, n: 0.5 if m <= 2304 else 2.0) == [[2304, 2336]]
    assert pins(lambda m, n: 0.5 if m % 96 else 2.0) == []
