"""A tree under construction, and the three edits that improve it: grow, prune and refine."""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from autotune.learn.data.columns import Array
from autotune.learn.tree.bins import Grid, Test
from autotune.learn.tree.rankings import Losses, Ranking
from autotune.learn.tree.splits import best_test, moves_from, propose_tests

# Well inside the format's limit, and C's on nested blocks.
MAX_DEPTH = 24
# What a test of a derived feature costs, in leaves.
_DERIVED_PRICE = 0.3
# How much a split's contrast counts beside the loss it saves at once.
_CONTRAST = 2.0
# The spread of the random factor on each feature's score, as a logarithm.
_VARIATION = 0.4


@dataclass(eq=False)
class Branch:
    """A leaf while `test` is None."""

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


class Editor:
    """Edits trees in place so as to lower their loss plus `leaf_price` a leaf."""

    def __init__(self, grid: Grid, losses: Losses, leaf_price: float) -> None:
        self.grid, self.losses, self.leaf_price = grid, losses, leaf_price
        # Of one test, by feature. An infinite price bars the feature.
        self.prices = grid.derived * _DERIVED_PRICE * leaf_price
        self._scratch = np.empty(len(losses))

    def stump(self, order: Array) -> Branch:
        rows = np.arange(len(self.losses))
        return Branch(rows, self.losses.improve(self.losses.ranking(order), rows)[0])

    def loss(self, tree: Branch) -> float:
        return float(sum(self.losses.of(leaf.ranking, leaf.rows).sum() for leaf in tree.leaves()))

    def cost(self, tree: Branch) -> float:
        """The loss, and the price of the leaves and of the derived features."""
        tests = [branch.test.feature for branch, _ in tree.walk() if branch.test]
        return self.loss(tree) + self.leaf_price * len(tests) + float(self.prices[tests].sum())

    def row_losses(self, tree: Branch, rows: Array) -> Array:
        """What any rows would lose in this subtree."""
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
        """Remove the leaves that save least: down to `size`, and then those that do not pay their price."""
        count = len(tree.leaves())
        parents = {child: branch for branch, _ in tree.walk() for child in branch.children}
        queue: list[tuple[float, int, Branch]] = []
        serial = itertools.count()

        def offer(branch: Branch | None) -> None:
            if branch is not None and (found := self._without_a_leaf(branch)):
                heapq.heappush(queue, (found[0], next(serial), branch))

        for branch, _ in tree.walk():
            offer(branch)
        while queue and (count > size or queue[0][0] < self.leaf_price):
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
            cost = extra[self.grid.divide(test, rows)].sum() + self.prices[test.feature]
            found = best_test(self.grid, rows, extra, self.prices) if len(rows) else None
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
        holds = self.grid.divide(test, rows)
        return rows.compress(holds), rows.compress(~holds)

    def _split(self, leaf: Branch, rng: np.random.Generator | None) -> tuple[float, Branch] | None:
        """A split of the leaf, and its promise."""
        if len(leaf.rows) < 2 or not (moves := moves_from(self.losses, leaf.ranking, leaf.rows)):
            return None
        favour = np.where(self.grid.derived, 0.97, 1.0) * np.isfinite(self.prices)
        if rng is not None:
            favour *= np.exp(rng.normal(0, _VARIATION, len(favour)))
        before, splits = self.losses.of(leaf.ranking, leaf.rows).sum(), []
        for test, contrast in propose_tests(self.grid, moves, favour):
            sides = self._sides(test, leaf.rows)
            if all(map(len, sides)):
                rankings, after = zip(
                    *(self.losses.improve(leaf.ranking, side) for side in sides), strict=True
                )
                promise = before - sum(after) + _CONTRAST * contrast * len(leaf.rows) / len(moves.rows)
                splits.append(
                    (promise, Branch(leaf.rows, leaf.ranking, test, tuple(map(Branch, sides, rankings))))
                )
        return max(splits, key=lambda each: each[0], default=None)

    def _without_a_leaf(self, branch: Branch) -> tuple[float, Branch] | None:
        """What could stand in for a branch with one leaf fewer, and the loss that would add."""
        leaves = [child for child in branch.children if child.test is None]
        if branch.test is None or not leaves:
            return None
        now = sum(self.losses.of(leaf.ranking, leaf.rows).sum() for leaf in leaves)
        now += self.prices[branch.test.feature]
        if len(leaves) == 2:
            larger = max(leaves, key=lambda leaf: len(leaf.rows))
            ranking, loss = self.losses.improve(larger.ranking, branch.rows)
            return loss - now, Branch(branch.rows, ranking)
        other = next(child for child in branch.children if child.test is not None)
        return self.row_losses(other, leaves[0].rows).sum() - now, other
