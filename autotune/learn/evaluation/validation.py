"""Scoring trees of several sizes on shape groups that they were not fitted to."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from autotune.learn.data.choices import at
from autotune.learn.data.columns import Array
from autotune.learn.data.measurements import Measurements
from autotune.learn.data.shape_groups import folds
from autotune.learn.evaluation.scoring import Picks, pick
from autotune.learn.tree.learner import Learner, Method
from autotune.learn.tree.objective import Objective
from autotune.table import Table

_FOLDS = 5
# Folds are scored until this many groups and problems have been held out. More would change little.
_ENOUGH_GROUPS = 300
_ENOUGH_PROBLEMS = 3_000
# A smaller tree is as good as the best if it loses this share more, or this much more mean log time.
_NEAR_SHARE = 0.05
_NEAR = 5e-4
# A loss is clearly higher if it is so by this many standard errors.
_ERRORS = 3


@dataclass(frozen=True, eq=False)
class HeldOut:
    measurements: Measurements
    # By size. Each problem was answered by a tree that saw none of its group.
    picks: dict[int, Picks]


def folds_scored(effort: float) -> int:
    return round(_FOLDS * effort)


def cross_validate(
    objective: Objective,
    measurements: Measurements,
    method: Method,
    group: Array,
    sizes: Sequence[int],
    progress: Callable[[str], None],
) -> HeldOut:
    """Score each size on held-out folds, refitting the time model, features and tree for each."""

    def tables(training: Measurements) -> Iterator[tuple[int, Table]]:
        learner, last = Learner(objective, training, method), None
        for size, tree in zip(sizes, learner.trees(sizes), strict=True):
            if tree is not last:
                last, table = tree, learner.table(tree, size)
            yield size, table

    return hold_out(tables, measurements, group, objective.options.effort, progress)


def hold_out(
    tables: Callable[[Measurements], Iterable[tuple[int, Table]]],
    measurements: Measurements,
    group: Array,
    effort: float,
    progress: Callable[[str], None],
) -> HeldOut:
    """Score the tables that `tables` fits to the other folds on each fold, by the number that each has."""
    count = min(_FOLDS, int(group.max()) + 1)
    fold, scored = folds(group, count), min(count, folds_scored(effort))
    held: list[Array] = []
    picks: dict[int, list[Picks]] = {}
    for number in range(scored):
        progress(f"validating, fold {number + 1} of at most {scored}")
        held.append(np.flatnonzero(fold == number))
        unseen, last = measurements.subset(held[-1]), None
        for size, table in tables(measurements.subset(fold != number)):
            if table is not last:
                last, answers = table, pick(table, unseen)
            picks.setdefault(size, []).append(answers)
        rows = np.concatenate(held)
        if len(rows) >= _ENOUGH_PROBLEMS and len(np.unique(group[rows])) >= _ENOUGH_GROUPS:
            break
    return HeldOut(measurements.subset(rows), {size: _joined(parts) for size, parts in picks.items()})


def held_out_losses(objective: Objective, held_out: HeldOut) -> dict[int, float]:
    """Return each size's mean loss by the fit's own objective, which counts the guard and the margin."""
    return {size: float(each.mean()) for size, each in _losses(objective, held_out).items()}


def largest_harmless_size(objective: Objective, held_out: HeldOut) -> int:
    """Return the largest size that is not clearly worse than the best.

    A few hundred problems cannot show what the later leaves gain, so there the lowest loss is mostly luck.
    """
    losses = _losses(objective, held_out)
    best = min(losses.values(), key=np.mean)
    excess = {size: each - best for size, each in losses.items()}
    return max(size for size, e in excess.items() if e.mean() <= _ERRORS * e.std() / math.sqrt(len(e)))


def _losses(objective: Objective, held_out: HeldOut) -> dict[int, Array]:
    loss = objective.measured(held_out.measurements).loss[:, :-1]
    # After a search most choices have no time, and the model's says more than the next in the ranking would.
    chosen = {size: e.first if objective.base.searched else e.timed for size, e in held_out.picks.items()}
    return {size: np.nan_to_num(at(loss, each)) for size, each in chosen.items()}


def smallest_good_size(losses: Mapping[int, float]) -> int:
    """Return the smallest size whose loss is near the best."""
    best = min(losses.values())
    return min(size for size in losses if losses[size] <= best + max(_NEAR_SHARE * best, _NEAR))


def _joined(parts: Sequence[Picks]) -> Picks:
    return Picks(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Picks)))
