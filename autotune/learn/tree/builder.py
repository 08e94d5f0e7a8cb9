"""A tree under construction, and the three edits that improve it: grow, prune and refine."""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from autotune.learn.data.columns import Array
from autotune.learn.tree.bins import Bins, Test
from autotune.learn.tree.rankings import Losses, Ranking
from autotune.learn.tree.splits import best_test, moves_from, propose_tests

# Well inside the format's limit, and C's on nested blocks.
MAX_DEPTH = 24
# What a test of a derived feature costs, in leaves.
_DERIVED_PENALTY = 0.3
# How much a split's contrast counts beside the loss it saves at once.
_CONTRAST = 2.0
# The spread of the random factor on each feature's score, as a logarithm.
_VARIATION = 0.4


@dataclass(eq=False)
class Branch:
    """A node of a tree under construction. It is a leaf while `test` is None."""

    rows: Array
    ranking: Ranking
    test: Test | None = None
    children: tuple["Branch", ...] = ()

    def walk(self, depth: int = 0) -> Iterator[tuple["Branch", int]]:
        pending = [(self, depth)]
        while pending:
            branch, depth = pending.pop()
            yield branch, depth
            pending += [(child, depth + 1) for child in branch.children]

    def leaves(self) -> list["Branch"]:
        return [branch for branch, _ in self.walk() if branch.test is None]

    def copy(self) -> "Branch":
        return Branch(self.rows, self.ranking, self.test, tuple(child.copy() for child in self.children))

    def become(self, other: "Branch") -> None:
        self.ranking, self.test, self.children = other.ranking, other.test, other.children


class TreeBuilder:
    """Edits trees in place to lower their loss plus `leaf_penalty` for each leaf."""

    def __init__(self, bins: Bins, losses: Losses, leaf_penalty: float) -> None:
        self.bins, self.losses, self.leaf_penalty = bins, losses, leaf_penalty
        # The penalty for one test of each feature. Infinity bars the feature.
        self.penalties = bins.derived * _DERIVED_PENALTY * leaf_penalty
        self._scratch = np.empty(len(losses))

    def stump(self, order: Array) -> Branch:
        rows = np.arange(len(self.losses))
        return Branch(rows, self.losses.improve(self.losses.ranking(order), rows)[0])

    def loss(self, tree: Branch) -> float:
        return float(sum(self.losses.of(leaf.ranking, leaf.rows).sum() for leaf in tree.leaves()))

    def cost(self, tree: Branch) -> float:
        """Return the loss plus the penalties for leaves and derived features."""
        tests = [branch.test.feature for branch, _ in tree.walk() if branch.test]
        return self.loss(tree) + self.leaf_penalty * len(tests) + float(self.penalties[tests].sum())

    def row_losses(self, tree: Branch, rows: Array) -> Array:
        """Return the loss that each of `rows` would have in this subtree."""
        pending = [(tree, rows)]
        while pending:
            branch, here = pending.pop()
            if branch.test is None:
                self._scratch[here] = self.losses.of(branch.ranking, here)
            elif len(here):
                pending += zip(branch.children, self._sides(branch.test, here), strict=True)
        return self._scratch.take(rows)

    def route(self, tree: Branch, rows: Array) -> None:
        tree.rows = rows
        if tree.test is not None:
            for child, side in zip(tree.children, self._sides(tree.test, rows), strict=True):
                self.route(child, side)

    def grow(self, tree: Branch, size: int, depth: int = 0, rng: np.random.Generator | None = None) -> None:
        """Split the most promising leaves until there are `size`. With `rng`, the tests vary by chance."""
        queue: list[tuple[float, int, Branch, Branch, int]] = []
        serial = itertools.count()

        def offer(leaf: Branch, depth: int) -> None:
            if depth < MAX_DEPTH and (found := self._split(leaf, rng)):
                heapq.heappush(queue, (-found[0], next(serial), leaf, found[1], depth))

        count = len(tree.leaves())
        fresh = [(branch, level) for branch, level in tree.walk(depth) if branch.test is None]
        while count < size:
            for each in fresh:
                offer(*each)
            if not queue:
                break
            _, _, leaf, split, level = heapq.heappop(queue)
            leaf.become(split)
            fresh = [(child, level + 1) for child in leaf.children]
            count += 1

    def prune(self, tree: Branch, size: int) -> None:
        """Remove the leaves that save least: down to `size`, then any that save under the penalty."""
        count = len(tree.leaves())
        parents = {child: branch for branch, _ in tree.walk() for child in branch.children}
        queue: list[tuple[float, int, Branch]] = []
        serial = itertools.count()

        def offer(branch: Branch | None) -> None:
            if branch is not None and (found := self._without_a_leaf(branch)):
                heapq.heappush(queue, (found[0], next(serial), branch))

        for branch, _ in tree.walk():
            offer(branch)
        while queue and (count > size or queue[0][0] < self.leaf_penalty):
            queued, _, branch = heapq.heappop(queue)
            # Earlier removals may have changed what this one costs.
            if not (found := self._without_a_leaf(branch)):
                continue
            if found[0] > queued + self.losses.tolerance:
                heapq.heappush(queue, (found[0], next(serial), branch))
                continue
            gone = branch.children
            branch.become(found[1])
            for child in gone:
                child.test, child.children = None, ()
            parents.update(dict.fromkeys(branch.children, branch))
            self.route(branch, branch.rows)
            count -= 1
            offer(branch)
            if branch.test is None:
                offer(parents.get(branch))

    def refine(self, tree: Branch) -> None:
        """Choose each test again for the subtrees below it as they stand, and then each ranking.

        This is tree alternating optimisation (Carreira-Perpiñán and Tavallali, 2018). The cost never rises.
        """
        while tree.test is not None:
            rows, (yes, no) = tree.rows, tree.children
            extra = self.row_losses(yes, rows) - self.row_losses(no, rows)
            matters = np.flatnonzero(extra)
            rows, extra = rows.take(matters), extra.take(matters)
            test = tree.test
            cost = extra[self.bins.divide(test, rows)].sum() + self.penalties[test.feature]
            found = best_test(self.bins, rows, extra, self.penalties) if len(rows) else None
            if found and found[1] < cost - self.losses.tolerance:
                test, cost = found
            yes.rows, no.rows = self._sides(test, tree.rows)
            if cost < min(0, extra.sum()) - self.losses.tolerance:
                tree.test = test
                self.refine(yes)
                self.refine(no)
                return
            tree.become(yes if extra.sum() < 0 else no)
        tree.ranking = self.losses.improve(tree.ranking, tree.rows)[0]

    def _sides(self, test: Test, rows: Array) -> tuple[Array, Array]:
        holds = self.bins.divide(test, rows)
        return rows.compress(holds), rows.compress(~holds)

    def _split(self, leaf: Branch, rng: np.random.Generator | None) -> tuple[float, Branch] | None:
        """Return the priority of the leaf's best split, and the split."""
        if len(leaf.rows) < 2 or not (moves := moves_from(self.losses, leaf.ranking, leaf.rows)):
            return None
        preference = np.where(self.bins.derived, 0.97, 1.0) * np.isfinite(self.penalties)
        if rng is not None:
            preference *= np.exp(rng.normal(0, _VARIATION, len(preference)))
        before, splits = self.losses.of(leaf.ranking, leaf.rows).sum(), []
        for test, contrast in propose_tests(self.bins, moves, preference):
            sides = self._sides(test, leaf.rows)
            if all(map(len, sides)):
                rankings, after = zip(
                    *(self.losses.improve(leaf.ranking, side) for side in sides), strict=True
                )
                priority = before - sum(after) + _CONTRAST * contrast * len(leaf.rows) / len(moves.rows)
                splits.append(
                    (priority, Branch(leaf.rows, leaf.ranking, test, tuple(map(Branch, sides, rankings))))
                )
        return max(splits, key=lambda each: each[0], default=None)

    def _without_a_leaf(self, branch: Branch) -> tuple[float, Branch] | None:
        """Return the loss added by removing one leaf under the branch, and the branch without it."""
        leaves = [child for child in branch.children if child.test is None]
        if branch.test is None or not leaves:
            return None
        now = sum(self.losses.of(leaf.ranking, leaf.rows).sum() for leaf in leaves)
        now += self.penalties[branch.test.feature]
        if len(leaves) == 2:
            larger = max(leaves, key=lambda leaf: len(leaf.rows))
            ranking, loss = self.losses.improve(larger.ranking, branch.rows)
            return loss - now, Branch(branch.rows, ranking)
        other = next(child for child in branch.children if child.test is not None)
        return self.row_losses(other, leaves[0].rows).sum() - now, other
