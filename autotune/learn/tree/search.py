"""The search for a good tree of a given size."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from autotune.learn.tree.builder import Branch, TreeBuilder

# A tree is grown this much too large and cut back, which keeps splits that pay only in combination.
OVERGROWTH = 1.5
_LARGEST_REBUILT = 8
_MOST_ROUNDS = 6
_MOST_EFFORT = 400
# The most work to spend, as rounds times rows times features.
_WORK = 1.7e6
_PRIOR_ROWS = 8


def trees_of_sizes(builder: TreeBuilder, tree: Branch, sizes: Sequence[int]) -> Iterator[Branch]:
    """Yield a tree of at most each size, in rising order. Each starts from the one before."""
    idle = 0
    for size in sizes:
        # Stop once two larger sizes in a row have added no leaf.
        if size > 1 and (idle < 2 or size <= 8):
            before, tree = tree, _resized(builder, tree, size)
            idle = idle + 1 if len(tree.leaves()) <= len(before.leaves()) else 0
        yield tree


def improve(builder: TreeBuilder, tree: Branch, size: int, share: float) -> Branch:
    """Rebuild subtrees with randomly varied tests, and keep each one that is better.

    The effort is counted in leaves rebuilt, never in seconds, so that the result is the same on any machine.
    `share` scales it.
    """
    rng = np.random.default_rng(0)
    tree = tree.copy()
    rounds = min(_MOST_ROUNDS, _WORK / (len(builder.losses) * len(builder.bins.features)))
    effort = share * min(_MOST_EFFORT, rounds * 3 * len(tree.leaves()))
    while effort > len(tree.leaves()) / 2 and tree.test is not None:
        count = len(tree.leaves())
        spent = 0
        while spent < min(2 * count, effort):
            branches = [(branch, depth, len(branch.leaves())) for branch, depth in tree.walk() if branch.test]
            branches = [each for each in branches if each[2] > 2] or branches
            if not branches:
                break
            chance = np.array([min(1, _LARGEST_REBUILT / leaves) for _, _, leaves in branches])
            branch, depth, leaves = branches[rng.choice(len(branches), p=chance / chance.sum())]
            stump = Branch(branch.rows, builder.losses.improve(branch.ranking, branch.rows)[0])
            rebuilt = _resized(builder, stump, leaves, depth, rng)
            if builder.cost(rebuilt) < builder.cost(branch) - builder.losses.tolerance:
                branch.become(rebuilt)
            spent += leaves
        effort -= spent + count
        tree = _resized(builder, tree, size, rng=rng)
    return tree


def with_shrunken_rankings(builder: TreeBuilder, tree: Branch) -> Branch:
    """Rank each leaf by its own losses plus a few rows' worth of its ancestors'.

    Two variants that no problem of a leaf compares are then in the order that the nearest problems give.
    """
    losses, tree = builder.losses, tree.copy()
    patterns, pending = np.arange(len(losses.members)), [(tree, np.zeros(losses.members.shape))]
    while pending:
        branch, prior = pending.pop()
        sums = prior.copy()
        if len(branch.rows):
            present, own = losses.sums(branch.rows)
            sums[present] += own
        if branch.test is None:
            branch.ranking = losses.improve_on(branch.ranking, patterns, sums)[0]
        pending += [(each, sums * _PRIOR_ROWS / (len(branch.rows) + _PRIOR_ROWS)) for each in branch.children]
    return tree


def adapt(builder: TreeBuilder, tree: Branch, size: int) -> Branch:
    """Adapt the tree to a builder with other losses. Grow first, to isolate the rows that now cost."""
    tree = _resized(builder, tree, size).copy()
    builder.refine(tree)
    return tree


def drop_idle_features(builder: TreeBuilder, tree: Branch, leaves: float) -> Branch:
    """Remove and bar each derived feature that saves less than so many `leaves` do, rarest first."""
    tested = [branch.test.feature for branch, _ in tree.walk() if branch.test]
    worth = max(builder.leaf_penalty, builder.loss(tree) / len(tree.leaves())) * leaves
    builder.penalties[builder.bins.derived & ~np.isin(np.arange(len(builder.penalties)), tested)] = np.inf
    for feature in sorted(sorted({each for each in tested if builder.bins.derived[each]}), key=tested.count):
        readers = list(_topmost_readers(tree, feature))
        before, usual = sum(map(builder.cost, readers)), builder.penalties[feature]
        builder.penalties[feature] = np.inf
        without = [branch.copy() for branch in readers]
        for branch in without:
            builder.refine(branch)
        if sum(map(builder.cost, without)) < before + worth:
            for branch, other in zip(readers, without, strict=True):
                branch.become(other)
        else:
            builder.penalties[feature] = usual
    return tree


def _topmost_readers(branch: Branch, feature: int) -> Iterator[Branch]:
    if branch.test and branch.test.feature == feature:
        yield branch
    else:
        for child in branch.children:
            yield from _topmost_readers(child, feature)


def _resized(
    builder: TreeBuilder, tree: Branch, size: int, depth: int = 0, rng: np.random.Generator | None = None
) -> Branch:
    """Overgrow the tree and prune it back to `size`. Return the result if better, or else `tree`."""
    changed = tree.copy()
    builder.grow(changed, math.ceil(size * OVERGROWTH) + 1, depth, rng)
    builder.refine(changed)
    builder.prune(changed, size)
    builder.refine(changed)
    return changed if builder.cost(changed) < builder.cost(tree) else tree
