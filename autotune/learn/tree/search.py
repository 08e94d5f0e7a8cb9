"""The search for a good tree of a given size."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from autotune.learn.tree.builder import Branch, Editor

# A tree is grown this much too large and cut back, which keeps splits that pay only in combination.
_OVERGROWTH = 1.5
_LARGEST_REBUILT = 8
_MOST_ROUNDS = 6
_MOST_EFFORT = 400
# Rounds times rows times features.
_WORK = 1.7e6


def trees_of_sizes(editor: Editor, tree: Branch, sizes: Sequence[int]) -> Iterator[Branch]:
    """A tree of at most each size, in rising order. Each starts from the one before."""
    idle = 0
    for size in sizes:
        # Once twice the room has brought nothing, more will not.
        if size > 1 and (idle < 2 or size <= 8):
            before, tree = tree, _resized(editor, tree, size)
            idle = idle + 1 if len(tree.leaves()) <= len(before.leaves()) else 0
        yield tree


def improve(editor: Editor, tree: Branch, size: int, share: float) -> Branch:
    """Rebuild subtrees with randomly varied tests, and keep each one that is better.

    The effort is counted in leaves rebuilt, never in seconds, so that the result is the same on any machine.
    `share` scales it.
    """
    rng = np.random.default_rng(0)
    tree = tree.copy()
    rounds = min(_MOST_ROUNDS, _WORK / (len(editor.losses) * len(editor.grid.features)))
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
            stump = Branch(branch.rows, editor.losses.improve(branch.ranking, branch.rows)[0])
            rebuilt = _resized(editor, stump, leaves, depth, rng)
            if editor.cost(rebuilt) < editor.cost(branch) - editor.losses.tolerance:
                branch.become(rebuilt)
            spent += leaves
        effort -= spent + count
        tree = _resized(editor, tree, size, rng=rng)
    return tree


def mended(editor: Editor, tree: Branch, size: int) -> Branch:
    """The tree adapted to an editor with other losses. Growing comes first, to cut out what is now dear."""
    tree = _resized(editor, tree, size).copy()
    editor.refine(tree)
    return tree


def drop_idle_features(editor: Editor, tree: Branch) -> Branch:
    """Do without each derived feature that is not worth half a leaf, rarest first, and bar it from now on."""
    tested = [branch.test.feature for branch, _ in tree.walk() if branch.test]
    worth = max(editor.leaf_price, editor.loss(tree) / len(tree.leaves())) / 2
    editor.prices[editor.grid.derived & ~np.isin(np.arange(len(editor.prices)), tested)] = np.inf
    for feature in sorted(sorted({each for each in tested if editor.grid.derived[each]}), key=tested.count):
        readers = list(_topmost_readers(tree, feature))
        before, usual = sum(map(editor.cost, readers)), editor.prices[feature]
        editor.prices[feature] = np.inf
        without = [branch.copy() for branch in readers]
        for branch in without:
            editor.refine(branch)
        if sum(map(editor.cost, without)) < before + worth:
            for branch, other in zip(readers, without, strict=True):
                branch.become(other)
        else:
            editor.prices[feature] = usual
    return tree


def _topmost_readers(branch: Branch, feature: int) -> Iterator[Branch]:
    if branch.test and branch.test.feature == feature:
        yield branch
    else:
        for child in branch.children:
            yield from _topmost_readers(child, feature)


def _resized(
    editor: Editor, tree: Branch, size: int, depth: int = 0, rng: np.random.Generator | None = None
) -> Branch:
    """The better of `tree` and what comes of overgrowing it and cutting it back to `size`."""
    changed = tree.copy()
    editor.grow(changed, math.ceil(size * _OVERGROWTH) + 1, depth, rng)
    editor.refine(changed)
    editor.prune(changed, size)
    editor.refine(changed)
    return changed if editor.cost(changed) < editor.cost(tree) else tree
