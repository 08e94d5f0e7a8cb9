"""The whole job: sweep, fit, export, report."""

import time
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from autotune.errors import AutotuneError, suggest
from autotune.export import export
from autotune.learn import Fit, FitOptions, fit
from autotune.learn.cards import warn_of_disagreeing_cards
from autotune.learn.placement import table_path
from autotune.report import write_report
from autotune.results.loading import other_cards
from autotune.results.model import Results
from autotune.space.loading import load_space
from autotune.sweep.budget import Budget
from autotune.sweep.sweeping import SweepOptions, run_sweep
from autotune.table import save_table
from autotune.table.folders import tables_beside

_DEFAULT_GUARD = 0.05
_SUFFIXES = {"c": ".h", "ggml": ".cuh", "python": ".py", "markdown": ".md"}
_SUFFIXES |= {"gimmik": ".json", "gimmik-python": "_order.py"}
# What a time budget keeps for the fit: this share of it, up to this many seconds.
_FIT_SHARE, _FIT_LIMIT_S = 0.15, 30
# A full fit takes about this long times the square root of the cells, and a lesser effort less in proportion.
_FIT_S_PER_ROOT_CELL = 0.23
_LEAST_EFFORT = 0.02
# And this for the export and the report.
_WRITING_S = 2.5


@dataclass(frozen=True)
class Tuning:
    """What `tune` made, and where it is."""

    results: Results
    fit: Fit
    store_path: Path
    table_path: Path
    export_path: Path
    report_path: Path


def tune(
    space: str | PathLike[str],
    out: str | PathLike[str] = "autotune-out",
    sweep_options: SweepOptions | None = None,
    fit_options: FitOptions | None = None,
    *,
    format: str = "c",
    guarded: bool = True,
) -> Tuning:
    """Measure a space on one device, fit its table, and export it with the folder's tables of other archs.

    If there is an incumbent and `fit_options` has no guard, `guarded` sets one of 5%.
    """
    return run_tuning(space, Path(out), sweep_options, fit_options, format, guarded, time.monotonic())


def run_tuning(
    source: str | PathLike[str],
    out: Path,
    sweep_options: SweepOptions | None,
    fit_options: FitOptions | None,
    format: str,
    guarded: bool,
    started: float,
) -> Tuning:
    """`started` is when the budget's clock began."""
    if format not in _SUFFIXES:
        raise AutotuneError(f"--format: tune has no format {format!r}. {suggest(format, _SUFFIXES)}")
    space, sweeping, fitting = (
        load_space(source),
        sweep_options or SweepOptions(),
        fit_options or FitOptions(),
    )
    for flag, names in (("--split-on", fitting.split_on), ("--group-by", fitting.group_by)):
        for name in sorted(set(names) - set(space.axis_names)):
            raise AutotuneError(f"{flag}: there is no axis {name!r}. {suggest(name, space.axis_names)}")

    store = out / "results" / f"{space.name}.sqlite"
    budget_s = Budget.parse(sweeping.budget).seconds
    results = run_sweep(
        space, store, sweeping, started - _WRITING_S - min(_FIT_SHARE * budget_s, _FIT_LIMIT_S)
    )
    warn_of_disagreeing_cards([results, *other_cards(store, results.run)])
    if fitting.effort == 1:
        fitting = replace(
            fitting, effort=_effort_within(started + budget_s - _WRITING_S - time.monotonic(), results)
        )
    if guarded and fitting.guard is None and (fitting.incumbent or results.run.incumbent):
        fitting = replace(fitting, guard=_DEFAULT_GUARD)
    try:
        fitted = fit(results, fitting)
    except AutotuneError as error:
        raise AutotuneError(f"{error} The measurements are kept in {store}.") from error

    folder = out / "models" / space.name
    table_file, export_file = table_path(folder, fitted.table), out / f"{space.name}{_SUFFIXES[format]}"
    save_table(fitted.table, table_file)
    export(tables_beside(folder, fitted.table), format, out=export_file)
    write_report(results, report_file := out / f"{space.name}.html", fitted)
    return Tuning(results, fitted, store, table_file, export_file, report_file)


def _effort_within(left_s: float, results: Results) -> float:
    """The table records it, so `fit --effort` can make the same table again."""
    cells = len(results.samples.drop_duplicates([*results.run.axes, "variant"]))
    return round(min(1.0, max(_LEAST_EFFORT, left_s / (_FIT_S_PER_ROOT_CELL * max(cells, 1) ** 0.5))), 2)
