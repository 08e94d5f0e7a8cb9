"""Scoring a table against measurements."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from autotune.errors import AutotuneError, suggest
from autotune.learn.data.choices import NO_CHOICE, Chooser, nameable, unmeasured
from autotune.learn.data.columns import Array, Columns
from autotune.learn.data.measurements import Measurements, summarise
from autotune.learn.evaluation.efficiency import Efficiency, efficiency
from autotune.results.model import Results
from autotune.table import AxisValue, Table

log = logging.getLogger(__name__)

_WORST_LISTED = 10
_BANDS = 8


@dataclass(frozen=True)
class Regret:
    """Time of the chosen variant over time of the fastest. The mean and p99 follow the problems' weights."""

    geomean: float
    p99: float
    worst: float


@dataclass(frozen=True)
class Loss:
    """A problem on which the chosen variant takes `ratio` times as long as the variant `against`."""

    problem: Mapping[str, AxisValue]
    chosen: str
    against: str
    ratio: float


@dataclass(frozen=True)
class Band:
    """The problems with one value, or one range of values, of an axis."""

    label: str
    problems: int
    regret: Regret


@dataclass(frozen=True)
class Evaluation:
    """How a table does on some results. A gain is a geometric mean of time ratios; above 1 is better."""

    arch: str
    # The problems that were scored.
    problems: int
    regret: Regret
    incumbent_regret: Regret | None
    gain_over_incumbent: float | None
    # The fastest of the most widely timed variants. The gain is on the problems where it was timed.
    best_single: str | None
    gain_over_best_single: float | None
    by_axis: Mapping[str, tuple[Band, ...]]
    # The largest regrets.
    worst: tuple[Loss, ...]
    # Every problem that is slower than the incumbent by more than noise, worst first.
    regressions: tuple[Loss, ...]
    # Scored problems that lie outside what the table was fitted on.
    outside: int
    # Problems whose choice has no time, so that the first timed variant of the ranking was scored.
    substituted: int
    # Problems whose choice failed there.
    failed: int
    # Problems with a time for which the ranking holds no timed variant.
    unscored: int
    # Only where the space declares its `traffic`.
    efficiency: Efficiency | None = None

    def _repr_html_(self) -> str:
        from autotune.learn.evaluation.display import evaluation_html

        return evaluation_html(self)


@dataclass(frozen=True, eq=False)
class Picks:
    """A table's answers for each problem, as indices into the measured variants."""

    # What a lookup returns. An index past the measured variants is one that the results lack.
    first: Array
    # The first variant of the ranking that has a time.
    timed: Array
    incumbent: Array
    outside: Array


def evaluate(table: Table, results: Results) -> Evaluation:
    """Score `table` on `results`. Where its choice has no time, the next in its ranking is scored."""
    measurements = summarise(results)
    report_dropped(measurements)
    measurements = replace(measurements, problems={**measurements.problems, **_read_by(table, measurements)})
    picks = pick(table, measurements)
    if (picks.timed == NO_CHOICE).all():
        raise AutotuneError(
            f"The results hold no time for any choice of the table. It has {', '.join(nameable(table))}; "
            f"the results have {', '.join(measurements.variants)}."
        )
    return score(results.run.arch, measurements, picks)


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
    return Picks(
        first=chooser.choices(),
        timed=Chooser(table, problems, measured, measurements.timed).choices(),
        incumbent=np.where(incumbent < len(measured), incumbent, NO_CHOICE),
        outside=unmeasured(table, problems),
    )


def at(matrix: Array, chosen: Array) -> Array:
    """Each row's entry in its chosen column, or NaN where it has none."""
    known = (chosen != NO_CHOICE) & (chosen < matrix.shape[1])
    return np.where(known, matrix[np.arange(len(chosen)), np.where(known, chosen, 0)], np.nan)


def regret_of(log_regret: Array, weight: Array) -> Regret:
    """Summarises the entries that are not NaN."""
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

    def losses(rows: Array, against: Array, log_ratio: Array, most: int | None = None) -> tuple[Loss, ...]:
        return tuple(
            Loss(
                {name: column[row].item() for name, column in measurements.problems.items()},
                names[picks.timed[row]],
                names[against[row]],
                float(np.exp(log_ratio[row])),
            )
            for row in rows[np.argsort(-log_ratio[rows], kind="stable")][:most]
        )

    tie = np.hypot(at(measurements.noise, picks.timed), at(measurements.noise, picks.incumbent))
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
        worst=losses(np.flatnonzero(ours > 0), (log_regret == 0).argmax(axis=1), ours, _WORST_LISTED),
        regressions=losses(np.flatnonzero(ours - theirs > tie), picks.incumbent, ours - theirs),
        outside=int((picks.outside & scored).sum()),
        substituted=int((scored & ~failed & (picks.first != picks.timed)).sum()),
        failed=int(failed.sum()),
        unscored=int((measurements.timed.any(axis=1) & ~scored).sum()),
        efficiency=efficiency(measurements, ours),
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


def _read_by(table: Table, measurements: Measurements) -> Columns:
    """The table's axes, in the kinds that it expects."""
    columns = {}
    for axis in table.axes:
        if axis.name not in measurements.problems:
            hint = suggest(axis.name, measurements.problems)
            raise AutotuneError(f"The table reads the axis {axis.name!r}, which the results lack. {hint}")
        column = measurements.problems[axis.name]
        if axis.kind != "category" and column.dtype.kind == "U":
            raise AutotuneError(f"The table reads {axis.name} as a number, but the results hold text there.")
        columns[axis.name] = column.astype(np.str_) if axis.kind == "category" else column
    return columns
