"""Fitting with thousands of variants, by growing the tree on a shortlist of them.

The search for a ranking costs the square of the number of variants, and nearly all of a large grid is
the best nowhere.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from autotune.learn.data.choices import NO_CHOICE, nameable
from autotune.learn.data.columns import Array, group_ids
from autotune.learn.data.measurements import Measurements
from autotune.learn.evaluation.scoring import Picks
from autotune.learn.progress import Progress
from autotune.learn.selection import Selection
from autotune.learn.tree.objective import Objective
from autotune.learn.tree.portfolio import UNCOVERED
from autotune.table import Leaf, Node, Table

Select = Callable[[Objective, Measurements, Array, Progress], Selection]

# Up to this many variants all take part. With more, the shortlist has about `_LENGTH`.
_MOST_VARIANTS, _LENGTH = 512, 192
# The most problems that judge the variants, and the most axes whose pairs of values make regions.
_MOST_PROBLEMS, _MOST_PAIRED = 2_000, 6


def select_from_shortlist(
    select: Select, objective: Objective, timed: Measurements, group: Array, progress: Progress
) -> Selection:
    """Call `select` on the shortlist. The result is for all the variants, and is scored against them all."""
    base = objective.base
    if len(timed.variants) <= _MOST_VARIANTS and not base.searched:
        return select(objective, timed, group, progress)
    progress("shortlisting the variants")
    slots, rest = _shortlist(objective, timed)
    timed = timed if timed.ids is not None else replace(timed, ids=np.arange(len(timed)))
    few = timed.of_variants(slots)
    rows = np.asarray(few.timed.any(axis=1))
    table = replace(base.table, variants=tuple(base.table.variants[slot] for slot in slots))
    narrowed = replace(objective, base=replace(base, table=table))
    found = select(narrowed, few.subset(rows), group_ids([group[rows]], int(rows.sum())), progress)

    table, others = found.table, tuple(timed.variants[slot] for slot in rest)
    # The others are of use to a leaf only if all of the shortlist may be unable to run.
    is_covered = not base.sparse and any(
        each.name in table.overall and {str(each.requires), str(each.measured)} <= {"None", "True"}
        for each in table.variants
    )
    table = replace(
        table,
        root=table.root if is_covered else _extended(table.root, others),
        variants=base.table.variants,
        features={**base.table.features, **table.features},
        overall=(*table.overall, *others),
    )
    if not found.held_out:
        return _rescored(found, table, timed, few)
    held, picks = found.held_out
    assert timed.ids is not None and held.ids is not None
    whole = timed.subset(np.searchsorted(timed.ids, held.ids))
    first, chosen, incumbent = (
        np.where((each == NO_CHOICE) | (each >= len(slots)), NO_CHOICE, slots.take(each, mode="clip"))
        for each in (picks.first, picks.timed, picks.incumbent)
    )
    held_out = whole, Picks(first, chosen, incumbent, picks.outside)
    return _rescored(replace(found, held_out=held_out), table, whole, held)


def _shortlist(objective: Objective, timed: Measurements) -> tuple[Array, Array]:
    """Return the shortlist, and the other variants that can be used, in order of their mean loss.

    It takes variants greedily by what they save on single problems and on the regions that share one or two
    axis values, so it holds both specialists and the compromises that a small tree needs.
    """
    variants, named = objective.base.table.variants, set(nameable(objective.base.table.incumbent))
    kept = [slot for slot, each in enumerate(variants) if each.name in named]
    if objective.base.searched:
        # The model learns from the slow configurations too. The learner narrows the choice itself.
        return np.union1d(np.flatnonzero(timed.timed.any(axis=0)), kept).astype(int), np.empty(0, dtype=int)
    sample = timed.subset(np.sort(np.random.default_rng(0).permutation(len(timed))[:_MOST_PROBLEMS]))
    loss = objective.without_incumbent().measured(sample).loss[:, :-1]
    loss = np.where(np.isnan(loss), np.float32(UNCOVERED), loss)
    columns, count = list(sample.problems.values()), len(sample)
    pairs = itertools.combinations(columns[:_MOST_PAIRED], 2)
    codes = [group_ids(each, count) for each in ([], *([column] for column in columns), *pairs)]
    parts = [each for each in codes if each.max() < count / 2]
    sums = [csr_array((np.ones(count, np.float32), (each, np.arange(count)))) @ loss for each in parts]
    regions = np.concatenate([loss, *sums])

    usable = np.array(["False" not in (str(each.requires), str(each.measured)) for each in variants])
    by_mean = np.argsort(loss.sum(axis=0), kind="stable")
    winners = np.unique(regions.argmin(axis=1))
    regions, now = regions[:, winners], np.full((len(regions), 1), np.inf, dtype=np.float32)
    for _ in range(min(_LENGTH, len(winners))):
        best = np.minimum(regions, now).sum(axis=0, dtype=np.float64).argmin()
        kept.append(winners[best])
        now = np.minimum(now, regions[:, [best]])
    # What is left of the list goes to the most widely timed variants, which tell a model of time most.
    spare = by_mean[np.argsort(-timed.timed.sum(axis=0)[by_mean], kind="stable")]
    kept = list(dict.fromkeys([*kept, *spare]))[: max(_LENGTH, len(set(kept)))]
    # Every problem keeps a variant that has a time.
    times = timed.timed & usable
    left = times.any(axis=1) & ~times[:, kept].any(axis=1)
    while left.any():
        kept.append(times[left].sum(axis=0).argmax())
        left &= ~times[:, kept[-1]]
    return np.unique(kept), by_mean[usable[by_mean] & ~np.isin(by_mean, kept)]


def _extended(node: Node, names: tuple[str, ...]) -> Node:
    if isinstance(node, Leaf):
        return replace(node, ranking=(*node.ranking, *names))
    return replace(node, yes=_extended(node.yes, names), no=_extended(node.no, names))


def _rescored(found: Selection, table: Table, whole: Measurements, few: Measurements) -> Selection:
    """Return the selection with its curve's regrets taken against the fastest of all the variants."""
    lost = np.nan_to_num(np.fmin.reduce(few.log_time, axis=1) - np.fmin.reduce(whole.log_time, axis=1))
    factor = float(np.exp(np.average(lost, weights=whole.weight + 1e-12)))
    curve = found.curve and {size: regret * factor for size, regret in found.curve.items()}
    return replace(found, table=table, curve=curve)
