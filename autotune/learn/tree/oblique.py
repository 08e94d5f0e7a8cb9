"""Giving a finished tree oblique tests, such as `3 * log2(m) - 2 * log2(n) + 4 * (type == "f16") <= 20`.

All tests first get a weight for every term, and are trained together while the tree is grown and cut back.
Each then loses all but a few terms, and its weights are rounded to small integers.
"""

import itertools
import math
from collections.abc import Collection, Mapping

import numpy as np

from autotune.expr import parse
from autotune.learn.data.columns import Array, Columns
from autotune.learn.tree.assembly import Pins
from autotune.learn.tree.bins import Feature, Test
from autotune.learn.tree.boundary import Boundary
from autotune.learn.tree.builder import Branch, TreeBuilder
from autotune.learn.tree.search import OVERGROWTH
from autotune.learn.tree.soft_tree import Schedule, SoftTree
from autotune.learn.tree.terms import Terms

# With fewer measured problems, the weights often fit chance.
_FEWEST_PROBLEMS = 1_000
_ROUNDS = 2
_SEARCH = Schedule(steps=600, first_temperature=0.5, keeps_zeros=False)
_TUNING = Schedule(steps=300, first_temperature=0.3, keeps_zeros=True)
# The most terms of a test, after each round of removing some.
_MOST_TERMS = (32, 20, 12)
# A term must save as much as a leaf must, and this share of a leaf's mean loss.
_TERM_WORTH = 0.05
# Plain tests are easier to read, so they stay unless oblique ones save this share of the tree's cost, and
# this much of the mean log regret.
_LEAST_SHARE, _LEAST_GAIN = 0.05, 5e-4
# The most tests to evaluate at once, since each takes 4 bytes a row meanwhile.
_BLOCK = 32
# The placeholder feature of a test that is still in training, and so has no expression yet.
_UNWRITTEN = Feature("", parse("0"), derived=True)


def with_oblique_tests(
    builder: TreeBuilder, tree: Branch, size: int, axes: Columns, taken: Collection[str], pins: Pins
) -> tuple[TreeBuilder, Branch]:
    """Return a tree of at most `size` leaves with its builder. They are the given ones if little is gained.

    `axes` are the measured values of the axes that may be tested, and `taken` the names that are in use. A
    plain test that parts a pair of `pins` is not trained.
    """
    # The rows' weights add up to the number of measured problems.
    least_gain = max(_LEAST_SHARE * builder.cost(tree), _LEAST_GAIN * pins.measured)
    if pins.measured < _FEWEST_PROBLEMS or tree.test is None or builder.cost(tree) <= least_gain:
        return builder, tree
    terms = Terms(axes, builder.bins.problems)
    if not terms.is_log.any():
        return builder, tree
    search = _Search(builder, tree.copy(), terms, pins.pairs)
    for _ in range(_ROUNDS):
        search.builder.grow(search.tree, math.ceil(size * OVERGROWTH))
        search.train(_SEARCH)
        search.builder.refine(search.tree)
        search.builder.prune(search.tree, size)
    for most in _MOST_TERMS:
        search.keep_terms(most)
        search.train(_TUNING)
    search.write_out({*taken, *(each.name for each in builder.bins.features)})
    search.builder.refine(search.tree)
    search.builder.prune(search.tree, size)
    pays = search.builder.cost(search.tree) < builder.cost(tree) - least_gain
    return (search.builder, search.tree) if pays else (builder, tree)


class _Search:
    """A tree, a builder that can edit it, and the weights of its oblique tests."""

    def __init__(self, builder: TreeBuilder, tree: Branch, terms: Terms, pinned: Array) -> None:
        self.builder, self.tree = builder, tree
        self._bins, self._terms, self._pinned = builder.bins, terms, pinned
        self._weights: dict[Test, Array] = {}
        self._rng = np.random.default_rng(0)

    def train(self, schedule: Schedule) -> None:
        """Train the tests that the terms can express, and then rank each leaf again."""
        self.builder.route(self.tree, self.tree.rows)
        soft = self._oblique()
        for branch, _ in self.tree.walk():
            if branch.test and branch not in soft and not self._parts_a_pin(branch.test, branch.rows):
                weights = self._terms.weights_of(self._bins, branch.test, branch.rows)
                soft |= {} if weights is None else {branch: weights}
        if soft:
            centres = {branch: self._boundary(branch, each).centre for branch, each in soft.items()}
            self._install(
                SoftTree(self.builder, self.tree, self._terms, soft).train(centres, schedule, self._rng)
            )
        for leaf in self.tree.leaves():
            leaf.ranking = self.builder.losses.improve(leaf.ranking, leaf.rows)[0]

    def keep_terms(self, most: int) -> None:
        mean_loss = self.builder.loss(self.tree) / len(self.tree.leaves())
        worth, tests = max(self.builder.leaf_penalty, _TERM_WORTH * mean_loss), self._oblique().items()
        self._install({b: self._boundary(b, each).with_few_terms(most, worth) for b, each in tests})

    def write_out(self, taken: Collection[str]) -> None:
        """Round the weights, and make a feature of each test."""
        names = (name for number in itertools.count(1) if (name := f"oblique_{number}") not in taken)
        whole, features = {}, []
        for branch, weights in self._oblique().items():
            rounded = self._boundary(branch, weights).with_whole_weights()
            if rounded[np.flatnonzero(rounded)[0]] < 0:
                rounded, branch.children = -rounded, branch.children[::-1]
            whole[branch] = rounded
            features.append(Feature(next(names), self._terms.expression(rounded[:-1]), derived=True))
        self._install(whole, features)

    def _oblique(self) -> dict[Branch, Array]:
        return {b: self._weights[b.test] for b, _ in self.tree.walk() if b.test and b.test in self._weights}

    def _boundary(self, branch: Branch, weights: Array) -> Boundary:
        return Boundary(self.builder, branch, self._terms, weights)

    def _parts_a_pin(self, test: Test, rows: Array) -> bool:
        low, high = self._pinned[np.isin(self._pinned, rows).all(axis=1)].T
        return bool((self._bins.divide(test, low) != self._bins.divide(test, high)).any())

    def _install(self, weights: Mapping[Branch, Array], features: list[Feature] | None = None) -> None:
        """Give each branch the test with its weights. `weights` must cover every oblique test."""
        self._weights = {}
        for feature, (branch, each) in enumerate(weights.items(), len(self._bins.features)):
            branch.test = Test(feature, np.array([False, True]))
            self._weights[branch.test] = each
        matrix, above = np.array(list(weights.values())), []
        for start in range(0, len(matrix), _BLOCK):
            above += list(matrix[start : start + _BLOCK] @ self._terms.values.T > 0)
        bins = self._bins.with_fixed_cuts(features or [_UNWRITTEN] * len(above), above)
        self.builder = TreeBuilder(bins, self.builder.losses, self.builder.leaf_penalty)
        self.builder.route(self.tree, self.tree.rows)
