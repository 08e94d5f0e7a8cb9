"""Fitting one threshold table. A case is one combination of the categories, such as one quant type."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from autotune.expr import Expr
from autotune.learn.data.choices import Chooser
from autotune.learn.data.columns import Array, group_ids
from autotune.learn.data.measurements import Measurements
from autotune.learn.thresholds.completion import completed_costs
from autotune.learn.thresholds.grid import Levels, cut_features
from autotune.learn.thresholds.nodes import by_category, by_size
from autotune.learn.thresholds.segments import best_entries, least_cost
from autotune.learn.thresholds.sharing import shared_cases
from autotune.learn.tree.assembly import with_tree
from autotune.learn.tree.objective import Objective
from autotune.learn.tree.rankings import Losses
from autotune.table import INCUMBENT, Leaf, Node, Split, Table

# The search is exact up to this many distinct values of the axis, and of the feature that is cut.
_MOST_LEVELS, _MOST_CUT_LEVELS = 512, 64
# A threshold must lower the mean log time by this much, and the total by this much, as a tree's leaf must.
_PENALTY, _LEAST_PENALTY = 1e-5, 0.005
# A variant that returns after another is seldom what a maintainer would write, so it must gain this much.
_RETURN_PENALTY = 0.004
# Each bit that it takes to write a threshold adds this share to its price.
_PER_BIT = 0.02
# Cases may choose between two positions of the cut, if the second lowers the mean log time by this much.
_SECOND_POSITION_PENALTY = 0.001


@dataclass(frozen=True, eq=False)
class Cut:
    """The further cut of a feature. It lies above one of the levels `at`, and each case chooses which."""

    name: str
    feature: Expr
    levels: Levels
    at: list[int]
    # The guard of each side also covers this many levels of the other, which unmeasured sizes may resemble.
    overlap: int


class ThresholdLearner:
    """`overall` is the best single ranking, and lists the variants that may be chosen."""

    def __init__(self, objective: Objective, measurements: Measurements, overall: tuple[str, ...]) -> None:
        self._base, self._options, self._overall = objective.base, objective.options, overall
        table, along = self._base.table, self._options.along
        costs = completed_costs(objective, measurements).decidable()
        self._problems = problems = costs.problems
        self._entries = [*[INCUMBENT] * (table.incumbent is not None), *overall]
        names = [*(each.name for each in table.variants), INCUMBENT]
        columns = [names.index(each) for each in self._entries]
        self._admitted = np.where(costs.breach, np.inf, costs.loss)[:, columns]
        # Where an entry cannot run, a lookup goes on to the incumbent and then down the overall ranking.
        fallback = self._admitted[np.arange(len(costs)), np.isnan(self._admitted).argmin(axis=1)]
        self._loss = np.where(np.isnan(self._admitted), np.nan_to_num(fallback)[:, None], self._admitted)

        tested = self._options.split_on or problems
        self._categories = [name for name, c in problems.items() if c.dtype.kind == "U" and name in tested]
        self._case = group_ids((problems[name] for name in self._categories), len(costs))
        self._levels = Levels.of(problems[along] if along else np.zeros(len(costs)), _MOST_LEVELS)
        # Noise alone gains about this much on the problems of one case and level.
        repeats = len(costs) / len(np.unique(self._case * len(self._levels) + self._levels.codes))
        noise = np.median(measurements.noise[measurements.timed]) * np.sqrt(repeats) / 2
        self._penalty = max(_PENALTY * len(costs), _LEAST_PENALTY, float(noise))
        self._sequence = self._usual_sequence()
        self._misplaced = self._misplaced_incumbent(measurements)

    def _usual_sequence(self) -> Array:
        """Return the variants by the mean level at which they win, with the incumbent round each."""
        first = int(self._entries[0] is INCUMBENT)
        loss = np.where(np.isnan(self._admitted), np.inf, self._admitted)[:, first:]
        winner, count = loss.argmin(axis=1), loss.shape[1]
        # A problem counts by the winner's lead, so that ties say nothing of the order.
        ranked = np.sort(np.minimum(loss, 1), axis=1)
        lead = ranked[:, min(1, count - 1)] - ranked[:, 0] + 1e-9
        level = np.bincount(winner, lead * self._levels.codes, count) / (
            np.bincount(winner, lead, count) + 1e-18
        )
        order = np.argsort(level, kind="stable") + first
        return np.insert(order, np.arange(count + 1), 0) if first else order

    def _misplaced_incumbent(self, measurements: Measurements) -> Array:
        """Return, by problem and place in the sequence, where the incumbent's variant does not belong.

        Going back to an earlier variant then has its price also when the incumbent is what chooses it.
        """
        misplaced = np.zeros((len(self._loss), len(self._sequence)), dtype=bool)
        if self._entries[0] is not INCUMBENT:
            return misplaced
        names = measurements.variants
        runs = Chooser(self._base.table, self._problems, names).incumbent()
        places = np.arange(len(self._sequence))
        for place in places[1::2]:
            # An incumbent that is one variant, such as `stock`, may stand for any path, so it fits anywhere.
            is_there = runs == names.index(self._entries[self._sequence[place]] or "")
            misplaced[:, ::2] |= np.outer(is_there & ~is_there.all(), np.abs(places[::2] - place) > 1)
        return misplaced

    def best_cut(self, overlap: int = 0) -> Cut | None:
        """Return the cut that lets the cases' thresholds lose least, or None if no cut lowers the loss."""
        steps, cases = self._steps(self._penalty), range(self._case.max() + 1)
        least, found = np.inf, None
        for name, (feature, values) in cut_features(self._base.table, self._problems, self._options).items():
            if len(levels := Levels.of(values, _MOST_CUT_LEVELS)) == 1:
                continue
            change = np.zeros((len(cases), len(levels) - 1))
            for case in cases:
                costs = self._costs(self._case == case, levels.codes, len(levels))
                apart = least_cost(_sides(costs, overlap), steps).sum(axis=-1) + self._penalty
                change[case] = np.minimum(apart - least_cost(costs.sum(axis=0), steps), 0)
            pairs = np.transpose(np.triu_indices(len(levels) - 1))
            gained, is_two = change[:, pairs].min(axis=-1).sum(axis=0), pairs[:, 0] != pairs[:, 1]
            first, second = (self._penalty * _PER_BIT * len(cases) * levels.lengths())[pairs.T]
            price = first + is_two * (second + _SECOND_POSITION_PENALTY * len(self._loss))
            total = np.where(gained < 0, gained + price, np.inf)
            if total.min() < least:
                positions = np.unique(pairs[total.argmin()]).tolist()
                least, found = total.min(), Cut(name, feature, levels, positions, overlap)
        return found

    def table(self, cut: Cut | None) -> Table:
        """Return the table of least loss. Under `max_leaves`, thresholds grow dearer until it fits."""
        costs = np.array([self._side_costs(self._case == case, cut) for case in range(self._case.max() + 1)])
        table, penalty = self._base.table, self._penalty
        if cut is not None and cut.name not in self._problems:
            table = replace(table, features={**table.features, cut.name: cut.feature})
        while True:
            steps = self._steps(penalty)
            groups = shared_cases(costs, steps, penalty)
            members = [np.isin(self._case, group) for group in groups]
            nodes = [
                self._case_node(costs[group].sum(axis=0), rows, cut, penalty)
                for group, rows in zip(groups, members, strict=True)
            ]
            columns = {name: self._problems[name] for name in self._categories}
            root = by_category(columns, np.argmax(members, axis=0), nodes)
            found = with_tree(table, root, self._overall)
            if len(found.leaves()) <= (self._options.max_leaves or np.inf):
                return found
            penalty *= 1.3

    def _steps(self, penalty: float) -> Array:
        onward = penalty * (1 + _PER_BIT * self._levels.lengths())
        return np.column_stack([onward, 4 * onward + _RETURN_PENALTY * len(self._loss)])

    def _costs(self, rows: Array, part: Array, parts: int) -> Array:
        """Return the rows' total loss by part, level and place in the usual sequence."""
        cell = part[rows] * len(self._levels) + self._levels.codes[rows]
        shape = (parts * len(self._levels), len(self._entries))
        costs, usable = np.zeros(shape), np.zeros(shape)
        np.add.at(costs, cell, self._loss[rows])
        if not self._base.sparse:
            # An entry that cannot run at a level gives way at a threshold, which a reader can see.
            np.add.at(usable, cell, ~np.isnan(self._admitted[rows]))
            idle = (usable == 0) & usable.any(axis=1, keepdims=True)
            idle[:, 0] &= self._entries[0] is not INCUMBENT
            costs += 2 * self._penalty * idle
        misplaced = np.zeros((len(costs), len(self._sequence)))
        np.add.at(misplaced, cell, self._misplaced[rows])
        misplaced[:, ::2] -= misplaced[:, ::2].min(axis=1, keepdims=True)
        return (costs[:, self._sequence] + misplaced).reshape(parts, len(self._levels), -1)

    def _side_costs(self, rows: Array, cut: Cut | None) -> Array:
        """Return the rows' costs below and above each position of the cut. Without one, all are below."""
        if cut is None:
            return self._costs(rows, np.zeros(len(rows), dtype=int), 2)[None]
        return _sides(self._costs(rows, cut.levels.codes, len(cut.levels)), cut.overlap)[cut.at]

    def _case_node(self, costs: Array, rows: Array, cut: Cut | None, penalty: float) -> Node:
        steps, whole = self._steps(penalty), costs[0].sum(axis=0)
        apart = least_cost(costs, steps).sum(axis=-1)
        if cut is None or apart.min() + penalty >= least_cost(whole, steps):
            return self._thresholds(best_entries(whole, steps), rows)
        sides, at = costs[apart.argmin()], cut.at[apart.argmin()]
        below = self._thresholds(best_entries(sides[0], steps), rows & (cut.levels.codes <= at))
        above = self._thresholds(best_entries(sides[1], steps), rows & (cut.levels.codes > at))
        return Split(cut.name, cut.levels.thresholds[at], below, above)

    def _thresholds(self, places: Array, rows: Array) -> Node:
        entries = self._sequence[places]
        ends = np.flatnonzero(np.diff(entries))
        segment = np.searchsorted(ends, self._levels.codes)
        leaves = [self._leaf(entries[end], rows & (segment == at)) for at, end in enumerate([*ends, -1])]
        return by_size(self._options.along or "", [self._levels.thresholds[end] for end in ends], leaves)

    def _leaf(self, entry: int, rows: Array) -> Leaf:
        """Return the entry, the incumbent, and then the other variants by their loss on these problems."""
        head = [entry, *[0] * (self._entries[0] is INCUMBENT)]
        loss = self._admitted[rows]
        rest: Sequence[int] = np.argsort(
            np.where(np.isnan(loss), 1e9, loss).sum(axis=0), kind="stable"
        ).tolist()
        if (unserved := np.isnan(loss[:, head]).all(axis=1) & ~np.isnan(loss).all(axis=1)).any():
            losses = Losses(loss[unserved])
            overall = losses.ranking(np.arange(len(self._entries)))
            rest = losses.improve(overall, np.arange(len(losses)))[0].order.tolist()
        return Leaf(tuple(self._entries[each] for each in dict.fromkeys([*head, *rest])))


def _sides(costs: Array, overlap: int) -> Array:
    """Turn costs by level of a feature into costs by cut and side. A breach of the guard is infinite."""
    below, above = costs.cumsum(axis=0), costs[::-1].cumsum(axis=0)[::-1]
    cuts = np.arange(len(costs) - 1)
    reach = below[np.minimum(cuts + overlap, len(cuts))], above[np.maximum(cuts + 1 - overlap, 0)]
    return np.where(np.isinf(np.stack(reach, axis=1)), np.inf, np.stack([below[:-1], above[1:]], axis=1))
