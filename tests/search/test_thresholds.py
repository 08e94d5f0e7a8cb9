import itertools

import pytest

from autotune.expr import parse
from autotune.search.thresholds import straddles
from autotune.space.model import AxisSpec
from autotune.table import Axis, Leaf, Split, Table, Variant

A, B, C = (Leaf((name,)) for name in "abc")
GRID = dict.fromkeys(itertools.product([64, 256, 1024], [1, 8, 64, 512]), 1.0)


def pairs(root, weights=GRID, can_run=lambda problem: True, **n):
    axes = [AxisSpec("m", "int"), AxisSpec("n", **{"kind": "int", **n})]
    table = Table(
        space="s",
        arch="sm_90",
        axes=tuple(Axis(each.name, each.kind) for each in axes),
        variants=tuple(map(Variant, "abc")),
        root=root,
        overall=tuple("abc"),
        features={"size": parse("m * n"), "ragged": parse("n % 8")},
    )
    return [each.pair for each in straddles(table, axes, weights, can_run)]


@pytest.mark.parametrize(
    ("axis", "sides"),
    [
        ({}, (8, 64)),
        ({"between": True}, (20, 21)),
        ({"between": True, "step": 8}, (16, 24)),
        ({"between": True, "step": 64}, (8, 64)),
        ({"between": True, "kind": "float"}, (19.375, 20.25)),
    ],
)
def test_the_sides_are_as_close_as_the_axis_allows(axis, sides):
    assert pairs(Split("n", 20, A, B), **axis) == [tuple((256, n) for n in sides)]


def test_a_problem_that_the_family_refuses_is_not_made_up():
    assert pairs(Split("n", 20, A, B), can_run=lambda row: row[1] != 21, between=True) == [
        ((256, 8), (256, 64))
    ]


def test_the_heaviest_line_is_taken():
    assert pairs(Split("n", 8, A, B), GRID | {(1024, 64): 5}) == [((1024, 8), (1024, 64))]


def test_an_inner_threshold_is_straddled_inside_its_own_branch():
    assert pairs(Split("m", 512, C, Split("n", 1, A, B)))[1] == ((1024, 1), (1024, 8))


def test_a_line_on_which_the_choice_stays_is_passed_over():
    assert pairs(Split("n", 8, A, Split("m", 512, A, B)))[0] == ((1024, 8), (1024, 64))


def test_derived_features_are_straddled_and_the_side_that_holds_comes_first():
    line = {(64, n): 1 for n in (1, 8, 64, 512)}
    assert pairs(Split("size", 5000, A, B), line, between=True) == [((64, 78), (64, 79))]
    assert pairs(Split("ragged", 0, A, B), line, between=True) == [((64, 8), (64, 7))]


def test_without_lines_the_nearest_problems_stand_in():
    scattered = dict.fromkeys([(10, 1), (20, 7), (30, 12), (40, 90)], 1)
    assert pairs(Split("n", 8, A, B), scattered, between=True) == [((20, 7), (30, 12))]
