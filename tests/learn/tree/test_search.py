"""The parts of the search, against brute force."""

import itertools

import numpy as np
import pytest

from autotune.learn.tree.portfolio import best_subset
from autotune.learn.tree.rankings import Losses
from autotune.learn.tree.rounding import roundest


def loss_of(order, loss):
    return sum(next((row[entry] for entry in order if not np.isnan(row[entry])), 0) for row in loss)


@pytest.mark.parametrize("seed", range(10))
def test_no_single_move_improves_a_ranking(seed):
    rng = np.random.default_rng(seed)
    loss = np.where(rng.random((30, 6)) < 0.5, np.nan, rng.random((30, 6)))
    losses = Losses(loss)
    ranking, total = losses.improve(losses.ranking(np.arange(6)), np.arange(30))
    assert total == pytest.approx(loss_of(ranking.order, loss))
    for source, target in itertools.permutations(range(6), 2):
        moved = ranking.order.tolist()
        moved.insert(target, moved.pop(source))
        assert loss_of(moved, loss) >= total - 1e-9


@pytest.mark.parametrize("idle_variants", [0, 200])
def test_the_best_pair_need_not_hold_the_best_single_variant(idle_variants):
    loss = np.hstack([[[0.4, 0, 1], [0.4, 1, 0]], np.full((2, idle_variants), 2.0)])
    assert best_subset(loss, 1) == [0]
    assert sorted(best_subset(loss, 2)) == [1, 2]


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (7, 8, 7),
        (8, 12, 8),
        (96, 128, 96),
        (100, 140, 128),
        (192, 256, 192),
        (990, 1010, 1000),
        (4_900_000, 5_100_000, 5_000_000),
        (-5, 3, 0),
        (-70, -60, -64),
        (2**62 + 1, 2**62 + 2, 2**62 + 1),
        (0.1371, 0.1622, 0.15),
        (0.28, 0.33, 0.3),
    ],
)
def test_a_threshold_is_the_roundest_number_in_its_gap(low, high, expected):
    threshold = roundest(low, high)
    assert (threshold, type(threshold)) == (expected, type(expected))
