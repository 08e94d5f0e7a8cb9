"""Scoring a table against measurements."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from autotune.arguments import checked
from autotune.errors import AutotuneError, suggest
from autotune.learn.data.choices import NO_CHOICE, Chooser, at, nameable, unmeasured
from autotune.learn.data.columns import Array
from autotune.learn.data.measurements import Measurements, summarise
from autotune.learn.evaluation.changes import compare_choices
from autotune.learn.evaluation.efficiency import efficiency
from autotune.learn.evaluation.model import Band, Evaluation, Loss, Regret
from autotune.results.loading import OneCard, as_results
from autotune.results.model import Run
from autotune.table import Table
from autotune.table.values import listed

log = logging.getLogger(__name__)

_WORST_LISTED = 10
_BANDS = 8


@dataclass(frozen=True, eq=False)
class Picks:
    """A table's answers for each problem, as indices into the measured variants."""

    # What a lookup returns. An index past the measured variants is one that the results lack.
    first: Array
    # The first variant of the ranking that has a time.
    timed: Array
    # What runs today, even if the table bars it.
    incumbent: Array
    outside: Array


@checked
def evaluate(table: Table, results: OneCard) -> Evaluation:
    """Score `table` on `results`. Where its choice has no time, the next in its ranking is scored."""
    results = as_results(results, table.arch)
    measurements = summarise(results)
    report_dropped(measurements)
    measurements = with_axes_of(table, measurements)
    return score_table(table, results.run, measurements, pick(table, measurements))


def score_table(table: Table, run: Run, measurements: Measurements, picks: Picks) -> Evaluation:
    """Score one table's picks, and compare them with its incumbent's."""
    if (picks.timed == NO_CHOICE).all():
        raise AutotuneError(
            f"The results hold no time for any choice of the table. It has {listed(nameable(table))}; "
            f"the results have {listed(measurements.variants)}."
        )
    comparison = compare_choices(table, run, measurements, picks.first, picks.incumbent)
    return replace(score(run.arch, measurements, picks), comparison=comparison)


def report_dropped(measurements: Measurements) -> None:
    if count := measurements.dropped:
        log.warning("dropped %d sample%s with a zero, negative or non-finite time", count, "s" * (count > 1))
    if count := measurements.disturbed:
        log.warning("using %d samples flagged `disturbed`, as their cells have no quiet ones", count)


def pick(table: Table, measurements: Measurements) -> Picks:
    problems, measured = measurements.problems, measurements.variants
    names = list(dict.fromkeys([*measured, *nameable(table)]))
    chooser = Chooser(table, problems, names)
    incumbent = chooser.incumbent()
    if table.incumbent is not None and ((incumbent == NO_CHOICE).any() or measurements.failed.any()):
        # An earlier table would move on to its next variant here, but as it was shipped it does not.
        named = chooser.named_by_incumbent()
        incumbent = np.where(
            (incumbent == NO_CHOICE) | (at(measurements.failed, named) == 1), named, incumbent
        )
    return Picks(
        first=chooser.choices(),
        timed=Chooser(table, problems, measured, measurements.timed).choices(),
        incumbent=np.where(incumbent < len(measured), incumbent, NO_CHOICE),
        outside=unmeasured(table, problems),
    )


def regret_of(log_regret: Array, weight: Array) -> Regret:
    """Summarise the log regrets that are not NaN."""
    known = ~np.isnan(log_regret)
    values, weight = log_regret[known], _usable(weight[known])
    p99 = np.quantile(values, 0.99, weights=weight, method="inverted_cdf")
    return Regret(*(float(np.exp(each)) for each in (np.average(values, weights=weight), p99, values.max())))


def score(arch: str, measurements: Measurements, picks: Picks) -> Evaluation:
    log_regret, weight, names = measurements.log_regret, measurements.weight, measurements.variants
    ours, theirs = at(log_regret, picks.timed), at(log_regret, picks.incumbent)
    scored, compared = ~np.isnan(ours), ~np.isnan(ours - theirs)
    failed = at(measurements.failed, picks.first) == 1

    def gain(other: Array) -> float:
        both = ~np.isnan(other - ours)
        return float(np.exp(np.average((other - ours)[both], weights=_usable(weight[both]))))

    # A loss on one model is a loss, whatever the others gain.
    models, problem = measurements.by_model()
    old, new = picks.incumbent[problem], picks.timed[problem]
    tie = np.hypot(at(models.noise, new), at(models.noise, old))
    # Under a budget no variant is timed everywhere, so the most widely timed ones stand in.
    coverage = measurements.timed[scored].sum(axis=0)
    widely_timed = np.flatnonzero((coverage > 0) & (coverage >= 0.9 * coverage.max()))
    single = min(widely_timed, key=lambda slot: gain(log_regret[:, slot]), default=None)
    return Evaluation(
        arch=arch,
        problems=int(scored.sum()),
        regret=regret_of(ours, weight),
        incumbent_regret=regret_of(theirs[compared], weight[compared]) if compared.any() else None,
        gain_over_incumbent=gain(theirs) if compared.any() else None,
        best_single=None if single is None else names[single],
        gain_over_best_single=None if single is None else gain(log_regret[:, single]),
        by_axis={
            name: _bands(column[scored], ours[scored], weight[scored])
            for name, column in measurements.problems.items()
        },
        worst=_losses(measurements, picks.timed, (log_regret == 0).argmax(axis=1), 0, _WORST_LISTED),
        regressions=_losses(models, new, old, tie),
        outside=int((picks.outside & scored).sum()),
        substituted=int((scored & ~failed & (picks.first != picks.timed)).sum()),
        failed=int(failed.sum()),
        unscored=int((measurements.timed.any(axis=1) & ~scored).sum()),
        efficiency=efficiency(measurements, ours),
    )


def _losses(
    rows: Measurements, chosen: Array, against: Array, margin: Array | float, most: int | None = None
) -> tuple[Loss, ...]:
    """Return the rows on which `chosen` loses over `margin` in log time to `against`, worst first."""
    log_ratio = at(rows.log_regret, chosen) - at(rows.log_regret, against)
    slower = np.flatnonzero(log_ratio > margin)
    return tuple(
        Loss(
            {name: column[row].item() for name, column in rows.problems.items()},
            rows.variants[chosen[row]],
            rows.variants[against[row]],
            float(np.exp(log_ratio[row])),
            bool(rows.count[row, [chosen[row], against[row]]].min() == 1),
        )
        for row in slower[np.argsort(-log_ratio[slower], kind="stable")][:most]
    )


def _usable(weight: Array) -> Array:
    return weight if weight.any() else np.ones(len(weight))


def _bands(column: Array, log_regret: Array, weight: Array) -> tuple[Band, ...]:
    values, codes = np.unique(column, return_inverse=True)
    count = len(values) if column.dtype.kind == "U" else min(len(values), _BANDS)
    groups: Sequence[Array] = np.array_split(np.arange(len(values)), count)
    bands = []
    for group in groups:
        rows = (codes >= group[0]) & (codes <= group[-1])
        label = f"{values[group[0]]}" + f" to {values[group[-1]]}" * (len(group) > 1)
        bands.append(Band(label, int(rows.sum()), regret_of(log_regret[rows], weight[rows])))
    return tuple(bands)


def with_axes_of(table: Table, measurements: Measurements) -> Measurements:
    """Return the measurements with their axes converted to the kinds that the table expects."""
    columns = dict(measurements.problems)
    for axis in table.axes:
        if axis.name not in measurements.problems:
            hint = suggest(axis.name, measurements.problems)
            raise AutotuneError(f"The table reads the axis {axis.name!r}, which the results lack. {hint}")
        column = measurements.problems[axis.name]
        if axis.kind != "category" and column.dtype.kind == "U":
            raise AutotuneError(f"The table reads {axis.name} as a number, but the results hold text there.")
        columns[axis.name] = column.astype(np.str_) if axis.kind == "category" else column
    models = measurements.models and with_axes_of(table, measurements.models)
    return replace(measurements, problems=columns, models=models)
