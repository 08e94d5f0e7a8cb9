"""One set of measurements, prepared for the tree search."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from autotune.errors import AutotuneError
from autotune.expr import fold, parse
from autotune.learn.data.columns import Array
from autotune.learn.data.measurements import Measurements
from autotune.learn.surrogate.augmentation import neighbours
from autotune.learn.surrogate.time_model import TimeModel
from autotune.learn.tree.assembly import assemble
from autotune.learn.tree.bins import Feature, Grid
from autotune.learn.tree.builder import Branch, Editor
from autotune.learn.tree.features import discover
from autotune.learn.tree.objective import Objective
from autotune.learn.tree.rankings import Losses
from autotune.learn.tree.search import drop_idle_features, improve, mended, trees_of_sizes
from autotune.table import Table

# What a leaf must take off the mean log regret. It is higher where no validation checks the size.
_LEAF_PRICE = 1e-5
_UNVALIDATED_LEAF_PRICE = 2e-4
# And what it must save in all, in log time on a problem of mean weight.
_LEAST_LEAF_PRICE = 0.005
_BINS = 48
# A grid needs a feature, and results may have no axis.
_NO_AXIS = Feature("constant", parse("0"))


@dataclass(frozen=True)
class Method:
    # The share of the weight that lies on problems labelled by the time model. The rest is on measured ones.
    modelled: float
    validated: bool


class Learner:
    def __init__(self, objective: Objective, measurements: Measurements, method: Method) -> None:
        self._draft, self._effort = objective.draft, objective.options.effort
        model = TimeModel(measurements, self._effort) if method.modelled else None
        costs = objective.measured(measurements, model, ties=not (method.validated and method.modelled))
        if model is not None:
            near = neighbours(measurements, self._effort, fill=not self._draft.patchy)
            costs = costs.beside(objective.predicted(measurements, near, model), method.modelled)
        costs = costs.decidable()
        if not len(costs):
            raise AutotuneError("No variant that has a time meets its `requires` on any problem.")

        table, order = self._draft.table, _by_mean_loss(costs.loss)
        allowed = objective.options.split_on or measurements.problems
        axes = {
            name: column
            for name, column in measurements.problems.items()
            if name in allowed and (column != column[0]).any()
        }
        given = [
            Feature(name, expr)
            for name in (*axes, *table.features)
            if (expr := fold(parse(name), {**table.facts, **table.features})).names <= set(allowed)
        ]
        taken = {*measurements.problems, *table.features}
        found = []
        if objective.options.derived_features:
            found = discover(given, axes, costs.problems, costs.loss, order, self._effort)
        found = [each for each in found if each.name not in taken]
        price = len(measurements) * (_LEAF_PRICE if method.validated else _UNVALIDATED_LEAF_PRICE)
        grid = Grid([*given, *found] or [_NO_AXIS], costs.problems, _BINS)
        self._editor = Editor(grid, Losses(costs.loss), max(price, _LEAST_LEAF_PRICE))
        self._stump = self._editor.stump(order)
        self._strict: Editor | None = None
        if costs.breach.any():
            # Here a breach outweighs all else, and a leaf can always avoid it by staying with the incumbent.
            strict = Losses(costs.loss + costs.breach * 2 * (1 + self._editor.losses.loss.max(axis=1).sum()))
            strict.tolerance = max(self._editor.losses.tolerance, strict.tolerance / 100)
            self._strict = Editor(grid, strict, self._editor.leaf_price)

        # The best single ranking is that of the variants alone, with the incumbent out of the way.
        plain = (
            costs.loss[:, :-1]
            if table.incumbent is None
            else objective.alone().measured(measurements, model).loss[:, :-1]
        )
        losses = Losses(plain)
        best = losses.improve(losses.ranking(_by_mean_loss(plain)), np.arange(len(plain)))[0]
        ranked = (table.variants[slot] for slot in best.order)
        self._overall = tuple(v.name for v in ranked if "False" not in (str(v.requires), str(v.measured)))

    def trees(self, sizes: Sequence[int]) -> Iterator[Branch]:
        """A quick tree of at most each size, in rising order."""
        return trees_of_sizes(self._editor, self._stump, sizes)

    def is_exact(self, tree: Branch) -> bool:
        """Whether no further leaf could pay."""
        return self._editor.loss(tree) < self._editor.leaf_price

    def table(self, tree: Branch, size: int, *, thorough: bool = False) -> Table:
        """The table for one of the quick trees. With `thorough`, the search goes on from it first."""
        editor = self._editor
        if thorough:
            tree = improve(editor, tree, size, self._effort)
        if self._strict is not None and self._strict.loss(tree) > editor.loss(tree) + 1:
            tree = mended(self._strict, tree, size)
        editor = self._strict or editor
        if thorough:
            tree = drop_idle_features(editor, tree)
        return assemble(self._draft, editor, tree, self._overall)


def _by_mean_loss(loss: Array) -> Array:
    count = (~np.isnan(loss)).sum(axis=0)
    return np.argsort(
        np.where(count > 0, np.nansum(loss, axis=0) / np.maximum(count, 1), np.inf), kind="stable"
    )
