from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.errors import AutotuneError
from autotune.expr import parse
from autotune.table import Axis, Leaf, Lookup, Split, Table, Variant
from tests.table.generation import VARIANTS, problems_near_thresholds, random_table, reference

TABLE = Table(
    space="matmul",
    arch="sm_90",
    axes=(Axis("type", "category", values=("q4_0",)), Axis("n", "int", 1, 512)),
    variants=(Variant("vec", parse("n <= 8")), Variant("tile"), Variant("blas", measured=parse("n >= 32"))),
    root=Split("n", 16, Leaf(("vec", "blas", "tile")), Leaf(("blas", "tile"))),
    overall=("tile", "blas"),
    incumbent=parse('"old"'),
)


@settings(max_examples=25)
@given(st.randoms(use_true_random=True))
def test_both_ways_of_looking_up_follow_the_documented_rule(random):
    table, available = random_table(random, earlier=2), random.choice([None, random.sample(VARIANTS, 4)])
    lookup = Lookup(table, available=available)
    for row in problems_near_thresholds(random, table, 20)[:30]:
        problem = dict(zip((axis.name for axis in table.axes), row, strict=True))
        expected, choice = reference(table, problem, available), lookup.explain(problem)
        assert [name for name in choice.ranking if name not in choice.excluded] == expected
        assert lookup(*row) == choice.variant == next(iter(expected), None)


def test_a_choice_says_why_better_variants_were_passed_over():
    choice = Lookup(TABLE).explain({"type": "q4_0", "n": "12"})
    assert (choice.ranking, choice.path) == (("tile", "old", "vec", "blas"), ("n = 12 <= 16",))
    assert choice.excluded == {"vec": "requires n <= 8", "blas": "measured only where n >= 32"}


@pytest.mark.parametrize(
    ("changes", "row", "variant"),
    [
        ({}, ("q9_9", 64), "old"),
        ({"incumbent": None}, ("q9_9", 64), "tile"),
        ({}, ("q4_0", 513), "blas"),
        ({"outside": "incumbent"}, ("q4_0", 512), "blas"),
        ({"outside": "incumbent"}, ("q4_0", 513), "old"),
        ({"outside": "incumbent"}, ("q4_0", 0), "old"),
    ],
)
def test_an_unmeasured_problem_gets_the_incumbent_or_the_nearest_leaf(changes, row, variant):
    assert Lookup(replace(TABLE, **changes))(*row) == variant


def test_a_ranking_that_runs_out_gives_the_incumbent_and_then_none():
    assert Lookup(TABLE, available=["old"])("q4_0", 64) == "old"
    assert Lookup(TABLE, available=["vec"])("q4_0", 64) is None


@pytest.mark.parametrize(
    ("problem", "complaint"),
    [
        ({"type": "q4_0"}, "needs a value for n"),
        ({"type": "q4_0", "N": 1}, "Did you mean 'n'"),
        ({"type": "q4_0", "n": "1.5"}, "must be an integer"),
        ({"type": "q4_0", "n": 2**70}, "64 bits"),
    ],
)
def test_a_bad_problem_is_refused(problem, complaint):
    with pytest.raises(AutotuneError, match=complaint):
        Lookup(TABLE).explain(problem)
