"""What a table changes on each measured problem, and how far the measurements go."""

from dataclasses import replace
from typing import Any

import numpy as np

from autotune.learn.data.choices import NO_CHOICE, Chooser, at
from autotune.learn.data.columns import Array
from autotune.learn.data.measurements import Measurements
from autotune.learn.evaluation.cards import MARGIN
from autotune.learn.evaluation.noise import MOST_TESTED, NoiseTest
from autotune.results.comparison import Comparison
from autotune.results.model import MODEL, Run
from autotune.results.text.tidy import MEASURE
from autotune.results.ties import TIE
from autotune.table import Leaf, Table
from autotune.table.values import problem_text

# The most rows that are kept of each kind of change, and of the losses avoided.
_MOST_ROWS, _MOST_AVOIDED = 30, 10
# Losses avoided are those of this many of the best variants. Any poor variant would lose more.
_RIVALS = 3


def compare_choices(
    table: Table, run: Run, measurements: Measurements, after: Array, incumbent: Array
) -> Comparison:
    """Compare the table's choices with the incumbent's. Both are indices into the measured variants."""
    rows, problem = measurements.by_model()
    before = incumbent
    if table.incumbent is None:
        single = replace(table, root=Leaf(table.overall))
        before = Chooser(single, measurements.problems, measurements.variants).choices()
    old, new = before[problem], after[problem]
    gain = at(rows.log_time, old) - at(rows.log_time, new)
    tie, compared = np.hypot(at(rows.noise, old), at(rows.noise, new)), ~np.isnan(gain)
    single_sample = compared & (np.fmin(at(rows.count, old), at(rows.count, new)) == 1)

    order = np.argsort(gain, kind="stable")
    changed = order[(compared & (old != new))[order]]
    is_slower = gain[changed] < -tie[changed]
    listed = np.concatenate([changed[is_slower][:_MOST_ROWS], _evenly(changed[~is_slower])])
    repaired = np.flatnonzero((at(rows.failed, old) == 1) & (old != new))
    rival, avoided = _losses_avoided(table, rows, old, compared & (old == new))
    # Where the variants do not differ, a loss is as much noise as a gain.
    if (
        len(avoided)
        and not len(changed)
        and len(rows) <= MOST_TESTED
        and not (noise := NoiseTest(measurements)).finds_a_difference(before)
    ):
        avoided = avoided[~np.isin(np.array(rows.variants)[rival[avoided]], noise.tied_with(before))]
    weight = rows.weight[compared] if rows.weight[compared].any() else None
    return Comparison(
        unit=run.unit,
        rate=run.fingerprint.get(MEASURE, ""),
        axes=list(rows.problems),
        problems=int(compared.sum()),
        slower=int(is_slower.sum()),
        faster=int((gain > tie).sum()),
        changed=len(changed),
        geomean=round(float(np.exp(np.average(gain[compared], weights=weight))), 6)
        if compared.any()
        else None,
        rows=_listing(rows, listed, old, new),
        by_model=measurements.models is not None,
        tied_rows=np.flatnonzero(np.abs(gain[listed]) <= tie[listed]).tolist(),
        lowest=round(float(np.exp(gain[changed[0]])), 6) if len(changed) else None,
        lowest_is_single=bool(single_sample[changed[:1]].any()),
        single=int(single_sample.sum()),
        single_rows=np.flatnonzero(single_sample[listed]).tolist(),
        repaired=len(repaired),
        repaired_rows=_listing(rows, _evenly(repaired), old, new),
        uncompared=int(np.delete(rows.timed.any(axis=1) & ~compared, repaired).sum()),
        avoided=len(avoided),
        avoided_rows=_listing(rows, avoided[:_MOST_AVOIDED], old, rival),
        coverage=_coverage(table, run, measurements),
        disagreements=_disagreements(measurements),
    )


def _evenly(rows: Array) -> Array:
    return rows[np.unique(np.linspace(0, len(rows) - 1, min(len(rows), _MOST_ROWS)).round().astype(int))]


def _listing(rows: Measurements, listed: Array, old: Array, new: Array) -> list[list[Any]]:
    """Return the rows as [*axes, old, new, before, after], with None for what is missing."""
    names, times = [], []
    for chosen in (old, new):
        names.append([rows.variants[e] if 0 <= e < len(rows.variants) else None for e in chosen[listed]])
        log_times = at(rows.log_time[listed], chosen[listed])
        times.append([None if np.isnan(each) else float(f"{np.exp(each):.6g}") for each in log_times])
    axes = [column[listed].tolist() for column in rows.problems.values()]
    return list(map(list, zip(*axes, *names, *times, strict=True)))


def _losses_avoided(table: Table, rows: Measurements, old: Array, unchanged: Array) -> tuple[Array, Array]:
    """Return each row's slowest rival, and the unchanged rows on which it loses beyond noise, worst first."""
    ranked = [rows.variants.index(name) for name in table.overall if name in rows.variants]
    # A variant that the incumbent never uses is the one that a change would propose.
    used = set(np.unique(old).tolist())
    rivals = np.array(([each for each in ranked if each not in used] or ranked)[:_RIVALS], dtype=int)
    if not len(rivals):
        return old, np.empty(0, dtype=int)
    rival = rivals[np.nan_to_num(rows.log_time[:, rivals], nan=-np.inf).argmax(axis=1)]
    loss = at(rows.log_time, rival) - at(rows.log_time, old)
    avoided = np.flatnonzero(unchanged & (loss > np.hypot(at(rows.noise, rival), at(rows.noise, old))))
    return rival, avoided[np.argsort(-loss[avoided], kind="stable")]


def _coverage(table: Table, run: Run, measurements: Measurements) -> str:
    """Return sentences on the share of the problems and cells that was timed, and on single samples."""
    tried = measurements.timed | measurements.failed
    declared = replace(
        table,
        variants=run.variants,
        features=run.features,
        facts=run.facts,
        toolchain=run.toolchain,
        incumbent=None,
    )
    cells = int((Chooser(declared, measurements.problems, measurements.variants).admissible() | tried).sum())
    count, failed = len(measurements), int(measurements.failed.sum())
    scope = f"these {count:,} problems" if count > 1 else "this one problem"
    if (listed := run.workload_problems) and listed > count:
        scope = f"{count:,} problems, of {listed:,} in the space"
    timed = int(measurements.timed.sum())
    text = f"Timed: {timed:,} of the {cells:,} cells ({timed / max(cells, 1):.1%}) of {scope}"
    text += f"; {failed:,} failed." if failed else "."
    rows = measurements.by_model()[0]
    single, times = int((rows.count == 1).sum()), int(rows.timed.sum())
    if single == times:
        return f"{text} Every time rests on one sample, so a difference within {TIE:.0%} counts as a tie."
    return f"{text} Resting on one sample: {single:,} of {times:,} times." if single else text


def _by_problem(marks: Array, problem: Array, problems: int) -> Array:
    """Return for each problem and variant whether any model's row is marked."""
    found = np.zeros((problems, marks.shape[1]), dtype=bool)
    np.logical_or.at(found, problem, marks)
    return found


def _disagreements(measurements: Measurements) -> list[str]:
    """Return a sentence for each model on which a problem's winner clearly loses, worst first."""
    if measurements.models is None:
        return []
    rows, problem = measurements.by_model()
    winner = np.where(
        measurements.timed.any(axis=1), (measurements.log_regret == 0).argmax(axis=1), NO_CHOICE
    )
    winner, own = winner[problem], (rows.log_regret == 0).argmax(axis=1)
    loss = at(rows.log_regret, winner)
    margin = np.fmax(np.log1p(MARGIN), np.hypot(at(rows.noise, winner), at(rows.noise, own)))
    # A variant that failed on one model is barred for all, so the others have no quarrel with the winner.
    barred = measurements.failed[problem, own]
    disputed = np.flatnonzero((loss > margin) & ~barred)
    found: dict[str, str] = {}
    for row, variant in np.argwhere(
        rows.failed & _by_problem(rows.timed, problem, len(measurements))[problem]
    ):
        model = str(rows.problems[MODEL][row])
        where = problem_text({name: rows.problems[name][row] for name in measurements.problems})
        found.setdefault(
            model,
            f"The model {model} disagrees with the others: at {where}, {rows.variants[variant]} fails for "
            "this model and not for every other, and is barred for all.",
        )
    for row in disputed[np.argsort(-loss[disputed], kind="stable")]:
        if (model := str(rows.problems[MODEL][row])) not in found:
            count = int((rows.problems[MODEL][disputed] == model).sum())
            where = problem_text({name: rows.problems[name][row] for name in measurements.problems})
            single = " (one sample)" * bool(rows.count[row, [winner[row], own[row]]].min() == 1)
            found[model] = (
                f"The model {model} disagrees with the others on {count:,} problem{'s' * (count > 1)}: at "
                f"{where}, {rows.variants[winner[row]]} wins overall, but runs at "
                f"{np.exp(-loss[row]):.2f}x the speed of {rows.variants[own[row]]} for this model{single}."
            )
    return list(found.values())
