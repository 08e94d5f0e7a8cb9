"""Writing cases and thresholds as the nodes of an ordinary tree."""

from collections.abc import Sequence

import numpy as np

from autotune.learn.data.columns import Array, Columns, take
from autotune.table import Node, Split, SubsetSplit

# A longer chain of tests is halved, since a tree's depth is limited.
_LONGEST_CHAIN = 12


def by_size(axis: str, thresholds: Sequence[int | float], leaves: Sequence[Node]) -> Node:
    """Return the tree that gives `leaves[i]` up to `thresholds[i]`, and the last leaf beyond them."""
    if not thresholds:
        return leaves[0]
    at = 0 if len(leaves) <= _LONGEST_CHAIN else len(thresholds) // 2
    below = by_size(axis, thresholds[:at], leaves[: at + 1])
    return Split(axis, thresholds[at], below, by_size(axis, thresholds[at + 1 :], leaves[at + 1 :]))


def by_category(categories: Columns, group: Array, nodes: Sequence[Node]) -> Node:
    """Return the tree that sends each problem to the node of its group."""
    if (group == group[0]).all():
        return nodes[group[0]]
    axis, *others = categories
    cases: dict[Node, list[str]] = {}
    for value in np.unique(categories[axis]).tolist():
        rows = categories[axis] == value
        node = by_category(take({name: categories[name] for name in others}, rows), group[rows], nodes)
        cases.setdefault(node, []).append(value)
    # The largest case comes last, where its values need no listing.
    return _switch(axis, sorted(cases.items(), key=lambda case: len(case[1])))


def _switch(axis: str, cases: Sequence[tuple[Node, list[str]]]) -> Node:
    if len(cases) == 1:
        return cases[0][0]
    at = 1 if len(cases) <= 2 * _LONGEST_CHAIN else len(cases) // 2
    values = tuple(sorted(value for _, listed in cases[:at] for value in listed))
    return SubsetSplit(axis, values, _switch(axis, cases[:at]), _switch(axis, cases[at:]))
