import numpy as np
import pytest

from autotune.learn.data.columns import evaluate_columns
from autotune.learn.tree.assembly import Pins
from autotune.learn.tree.oblique import with_oblique_tests
from tests.learn.tree.problems import builder_for, sizes

COUNT = 3000
PROBLEMS = sizes(COUNT) | {"type": np.resize(["f16", "it's"], COUNT)}
LOG = {name: np.log2(PROBLEMS[name]) for name in "abcd"}
SLOPE = 2 * LOG["a"] - LOG["c"] - 7


def searched(gap, leaves=2, problems=PROBLEMS, taken=(), pairs=()):
    """The plain tree and the result, each with its builder, for two variants whose times differ by `gap`."""
    builder = builder_for(problems, np.maximum(np.column_stack([gap, -gap]), 0) / 20)
    tree = builder.stump(np.arange(2))
    builder.grow(tree, leaves)
    pins = Pins(np.array(pairs, dtype=int).reshape(-1, 2), COUNT)
    return (builder, tree), with_oblique_tests(builder, tree, leaves, problems, taken, pins)


def feature_at_root(builder, tree):
    return builder.bins.features[tree.test.feature]


@pytest.mark.parametrize(
    ("gap", "names"),
    [(SLOPE, {"a", "c"}), (SLOPE + 4 * (PROBLEMS["type"] == "it's") - 2, {"a", "c", "type"})],
    ids=["sizes", "category"],
)
def test_one_test_follows_a_slanted_boundary_with_only_the_axes_that_matter(gap, names):
    (plain, before), (builder, tree) = searched(gap)
    assert feature_at_root(builder, tree).expr.names == names
    assert builder.loss(tree) < plain.loss(before) / 50


def test_the_written_expression_parts_the_problems_as_the_search_did():
    _, (builder, tree) = searched(SLOPE)
    sums = evaluate_columns(feature_at_root(builder, tree).expr, PROBLEMS)
    above, below = (sums[each.rows] for each in tree.children)
    assert below.max() < above.min()


def test_a_size_of_zero_is_told_from_a_size_of_one():
    padding = np.arange(COUNT) % 4
    gap = SLOPE + 4 * np.log2(padding + 1) - 4
    (plain, before), (builder, tree) = searched(gap, problems=PROBLEMS | {"pad": padding})
    assert "log2(pad + 1)" in feature_at_root(builder, tree).expr.text
    assert builder.loss(tree) < plain.loss(before) / 50


def test_a_plain_test_that_does_as_well_stays():
    noise = np.random.default_rng(0).normal(0, 1, COUNT)
    before, after = searched(LOG["a"] - 7 + noise)
    assert after == before


def test_a_test_that_parts_a_pinned_pair_stays():
    (plain, before), _ = searched(SLOPE)
    pair = [each.rows[0] for each in before.children]
    _, (builder, tree) = searched(SLOPE, pairs=pair)
    assert feature_at_root(builder, tree) == feature_at_root(plain, before)


def test_a_name_in_use_is_not_taken():
    _, result = searched(SLOPE, taken={"oblique_1"})
    assert feature_at_root(*result).name == "oblique_2"


def test_the_search_is_repeatable():
    first, second = (searched(SLOPE * (LOG["b"] + LOG["d"] - 14), leaves=4)[1] for _ in range(2))
    assert len(first[0].bins.features) > len(PROBLEMS)
    assert first[0].bins.features == second[0].bins.features
