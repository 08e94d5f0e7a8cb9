"""Preparing one set of measurements for the tree search: costs, features and bins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from autotune.errors import AutotuneError
from autotune.expr import fold, parse
from autotune.learn.data.columns import Array
from autotune.learn.data.measurements import Measurements
from autotune.learn.data.pins import pinned_pairs
from autotune.learn.surrogate.augmentation import augment
from autotune.learn.tree.assembly import Pins, assemble
from autotune.learn.tree.bins import Bins, Feature
from autotune.learn.tree.builder import Branch, TreeBuilder
from autotune.learn.tree.features import discover
from autotune.learn.tree.objective import Objective
from autotune.learn.tree.oblique import with_oblique_tests
from autotune.learn.tree.portfolio import narrowed
from autotune.learn.tree.rankings import Losses
from autotune.learn.tree.search import (
    adapt,
    drop_idle_features,
    improve,
    trees_of_sizes,
    with_shrunken_rankings,
)
from autotune.table import Table

# A leaf must lower the mean log regret by this much. It is higher where no validation checks the size.
_LEAF_PENALTY = 1e-5
_UNVALIDATED_LEAF_PENALTY = 2e-4
# It must also save this much in total, in log time on a problem of mean weight.
_LEAST_LEAF_PENALTY = 0.005
_BINS = 48
# The share of a leaf's worth that a derived feature must save to stay, in a usual fit and in a deep one.
_FEATURE_WORTH, _DEEP_FEATURE_WORTH = 0.5, 0.05
# The model of time smooths over a step, so the two problems that pin one weigh this many times their share.
_PIN_WEIGHT = 4
# Binning needs a feature, but results may have no axis.
_NO_AXIS = Feature("constant", parse("0"))


@dataclass(frozen=True)
class Method:
    # The share of the weight that lies on problems labelled by the time model. The rest is on measured ones.
    modelled: float
    validated: bool
    # Whether to spend more on the model, the features and the rankings, which pays with many shapes.
    deep: bool = False


class Learner:
    def __init__(self, objective: Objective, measurements: Measurements, method: Method) -> None:
        self._base, self._effort = objective.base, objective.options.effort
        model = objective.model(measurements, deep=method.deep) if method.modelled else None
        costs = objective.measured(measurements, model, ties=not (method.validated and method.modelled))
        pairs = pinned_pairs(measurements, many_shapes=method.deep)
        decidable = ~np.asarray(np.isnan(costs.loss).all(axis=1))
        pairs = pairs[decidable[pairs].all(axis=1)]
        self._pins = Pins(np.cumsum(decidable)[pairs] - 1, int(decidable.sum()))
        if model is not None:
            costs.loss[np.unique(pairs)] *= _PIN_WEIGHT / (1 - method.modelled)
            fill, guarded = not self._base.sparse, objective.options.guard is not None
            augmented = augment(measurements, self._effort, fill=fill, deep=method.deep, guarded=guarded)
            costs = costs.joined(objective.predicted(measurements, augmented, model), method.modelled)
        costs = narrowed(costs.decidable()) if self._base.searched else costs.decidable()
        if not len(costs):
            raise AutotuneError("No variant that has a time meets its `requires` on any problem.")

        table, order = self._base.table, _by_mean_loss(costs.loss)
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
            found = discover(given, axes, costs.problems, costs.loss, order, self._effort, deep=method.deep)
        found = [each for each in found if each.name not in taken]
        self._deep, self._taken = method.deep, taken
        # Oblique tests are slower to read and to evaluate, so they are kept for large, sparse results.
        is_oblique = method.deep and self._base.sparse and objective.options.derived_features
        self._oblique_axes = axes if is_oblique else {}
        penalty = len(measurements) * (_LEAF_PENALTY if method.validated else _UNVALIDATED_LEAF_PENALTY)
        bins = Bins([*given, *found] or [_NO_AXIS], costs.problems, _BINS)
        self._builder = TreeBuilder(bins, Losses(costs.loss), max(penalty, _LEAST_LEAF_PENALTY))
        self._stump = self._builder.stump(order)
        self._strict: TreeBuilder | None = None
        if costs.breach.any():
            # Breaking the guard now outweighs every other loss. A leaf avoids it by keeping the incumbent.
            strict = Losses(costs.loss + costs.breach * 2 * (1 + self._builder.losses.loss.max(axis=1).sum()))
            strict.tolerance = max(self._builder.losses.tolerance, strict.tolerance / 100)
            self._strict = TreeBuilder(bins, strict, self._builder.leaf_penalty)

        # The best single ranking is found on time alone, ignoring the incumbent.
        plain = (
            costs.loss[:, :-1]
            if table.incumbent is None
            else objective.without_incumbent().measured(measurements, model).loss[:, :-1]
        )
        losses = Losses(plain)
        best = losses.improve(losses.ranking(_by_mean_loss(plain)), np.arange(len(plain)))[0]
        ranked = (table.variants[slot] for slot in best.order)
        self._overall = tuple(v.name for v in ranked if "False" not in (str(v.requires), str(v.measured)))

    def trees(self, sizes: Sequence[int]) -> Iterator[Branch]:
        """Yield a quickly found tree of at most each size, in rising order."""
        return trees_of_sizes(self._builder, self._stump, sizes)

    def incumbent_table(self) -> Table:
        """Return the table of one leaf that keeps the incumbent wherever it can run."""
        losses, order = self._builder.losses, self._stump.ranking.order
        last = losses.entries - 1
        return self.table(
            Branch(self._stump.rows, losses.ranking(np.array([last, *order[order != last]]))), 1
        )

    def is_exact(self, tree: Branch) -> bool:
        """Return whether the tree loses so little that no further leaf could pay."""
        return self._builder.loss(tree) < self._builder.leaf_penalty

    def table(self, tree: Branch, size: int, *, thorough: bool = False) -> Table:
        """Return the table for a tree from `trees`. With `thorough`, improve the tree first."""
        builder = self._builder
        if thorough:
            tree = improve(builder, tree, size, self._effort)
        if thorough and self._oblique_axes:
            builder, tree = with_oblique_tests(
                builder, tree, size, self._oblique_axes, self._taken, self._pins
            )
        if self._strict is not None and self._strict.loss(tree) > builder.loss(tree) + 1:
            tree = adapt(self._strict, tree, size)
        builder = self._strict or builder
        if thorough:
            tree = drop_idle_features(builder, tree, _DEEP_FEATURE_WORTH if self._deep else _FEATURE_WORTH)
        if thorough and self._deep and self._base.sparse:
            tree = with_shrunken_rankings(builder, tree)
        return assemble(self._base, builder, tree, self._overall, self._pins)


def _by_mean_loss(loss: Array) -> Array:
    count = (~np.isnan(loss)).sum(axis=0)
    return np.argsort(
        np.where(count > 0, np.nansum(loss, axis=0) / np.maximum(count, 1), np.inf), kind="stable"
    )
