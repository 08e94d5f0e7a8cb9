"""Choosing a threshold table: its axis, whether it has a further cut, and what a free tree would gain."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from autotune.errors import AutotuneError, suggest
from autotune.learn.data.choices import at
from autotune.learn.data.columns import Array, Columns
from autotune.learn.data.measurements import Measurements
from autotune.learn.data.shape_groups import shape_axes
from autotune.learn.evaluation.scoring import Picks, pick, regret_of
from autotune.learn.evaluation.validation import HeldOut, folds_scored, held_out_losses, hold_out
from autotune.learn.options import FitOptions
from autotune.learn.progress import Progress
from autotune.learn.selection import Selection, quick_tree, select_single_leaf
from autotune.learn.thresholds.completion import completed
from autotune.learn.thresholds.learner import ThresholdLearner
from autotune.learn.tree.objective import Objective
from autotune.table import Table

# The further cut must lower the mean log time by this much, on held-out shapes if there are enough.
_LEAST_GAIN_OF_CUT = 0.002
_FEWEST_TO_VALIDATE_CUT = 10
# Under a guard, the cut's overlap grows until at most this share of held-out problems breaks the guard.
_OVERLAPS, _MOST_BROKEN = (0, 1, 2), 0.002
# A table that loses less than this has found a real step in the data, which needs no overlap.
_EXACT = 0.001
# Tables are numbered by their cut's overlap, and these two have no cut.
_PLAIN, _TREE = -1, -2


def threshold_options(options: FitOptions, problems: Columns) -> FitOptions:
    """Return the options with this form's defaults: along the batch, and nearest beyond the measurements."""
    sizes = {name: column for name, column in problems.items() if column.dtype.kind != "U"}
    if options.along is not None and options.along not in sizes:
        raise AutotuneError(
            f"--along: the results have no numeric axis {options.along!r}. {suggest(options.along, sizes)}"
        )
    tested = {name: column for name, column in sizes.items() if name in (options.split_on or sizes)}
    if options.along is not None and options.along not in tested:
        raise AutotuneError(f"--along {options.along}: add that axis to --split-on.")
    shape = shape_axes(tested)
    batch = next((name for name, column in tested.items() if name not in shape and np.ptp(column) > 0), None)
    return replace(
        options, form="thresholds", along=options.along or batch, outside=options.outside or "nearest"
    )


def select_thresholds(
    objective: Objective, timed: Measurements, group: Array, progress: Progress
) -> Selection:
    """Fit the table to problems that all have a time. `group` numbers their shape groups from 0."""
    single, is_enough = select_single_leaf(objective, timed)
    if is_enough:
        return single
    options, groups = objective.options, int(group.max()) + 1
    can_hold_out = groups > 1 and folds_scored(options.effort) > 0
    validated = can_hold_out and groups >= _FEWEST_TO_VALIDATE_CUT
    overlaps = _OVERLAPS if validated and options.guard is not None else _OVERLAPS[:1]

    def tables(measurements: Measurements, with_tree: bool = True) -> Iterator[tuple[int, Table]]:
        measurements = measurements.subset(_is_measured(measurements))
        learner = ThresholdLearner(objective, measurements, single.table.overall)
        yield _PLAIN, (plain := learner.table(None))
        for overlap in overlaps:
            yield overlap, learner.table(cut) if (cut := learner.best_cut(overlap)) else plain
        if with_tree:
            yield _TREE, quick_tree(objective, measurements, groups)

    whole, source = completed(objective, timed)
    held_out = hold_out(tables, whole, group[source], options.effort, progress) if can_hold_out else None
    progress("fitting the thresholds")
    fitted = dict(tables(timed, with_tree=held_out is None))
    in_sample = HeldOut(whole, {kind: pick(table, whole) for kind, table in fitted.items()})
    losses, kind = held_out_losses(objective, in_sample), 0
    if held_out and validated:
        if options.guard is not None and losses[kind] > _EXACT:
            safe = (each for each in overlaps if _broken(held_out, each, options.guard) <= _MOST_BROKEN)
            kind = next(safe, overlaps[-1])
        losses = held_out_losses(objective, held_out)
    if losses[kind] > losses[_PLAIN] - _LEAST_GAIN_OF_CUT:
        kind = _PLAIN

    scored = held_out or in_sample
    regret = {
        each: regret_of(at(scored.measurements.log_regret, picks.timed), scored.measurements.weight).geomean
        for each, picks in scored.picks.items()
    }
    picks, rows = scored.picks[kind], _is_measured(scored.measurements)
    measured = scored.measurements.subset(rows), Picks(*(each[rows] for each in vars(picks).values()))
    return Selection(
        fitted[kind],
        measured if held_out else None,
        {len(fitted[kind].leaves()): regret[kind]},
        free_tree_gain=regret[kind] / regret[_TREE],
        grid_gain=None if rows.all() else _grid_gain(scored.measurements, picks),
    )


def _is_measured(measurements: Measurements) -> Array:
    return np.asarray(measurements.count.any(axis=1))


def _grid_gain(whole: Measurements, picks: Picks) -> tuple[float, float] | None:
    saved = at(whole.log_time, picks.incumbent) - at(whole.log_time, picks.timed)
    if not (weight := whole.weight * ~np.isnan(saved)).any():
        return None
    return float(np.exp(np.average(np.nan_to_num(saved), weights=weight))), 1 - float(
        _is_measured(whole).mean()
    )


def _broken(held_out: HeldOut, kind: int, guard: float) -> float:
    """Return the share of the held-out problems on which a table breaks the guard."""
    log_time, picks = held_out.measurements.log_time, held_out.picks[kind]
    return float(np.mean(at(log_time, picks.timed) - at(log_time, picks.incumbent) > np.log1p(guard)))
