"""`autotune tune`."""

import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autotune.cli import fit_options as fitting
from autotune.cli import sweep_options as sweeping
from autotune.cli.flag_groups import with_flags

if TYPE_CHECKING:
    from autotune.learn import FitOptions
    from autotune.sweep.sweeping import SweepOptions


@with_flags(sweep_flags=sweeping.sweep_options, fit_flags=fitting.fit_options)
def command(
    space: sweeping.SpaceArgument,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For the results, table, export and report.")
    ] = Path("autotune-out"),
    format: Annotated[str, typer.Option(help="One of those in `autotune export --help`.")] = "c",
    *,
    sweep_flags: "partial[SweepOptions]",
    fit_flags: "partial[FitOptions]",
    as_json: fitting.Json = False,
) -> None:
    """Sweep, fit and export. With an incumbent, the guard is 5% unless --guard says otherwise."""
    started = time.monotonic()
    import json

    from autotune.cli.fit_summary import fit_json, print_fit
    from autotune.tuning import run_tuning

    guarded = fit_flags.keywords["guard"] is None
    reports: list[dict[str, object]] = []
    for done in run_tuning(space, out, sweep_flags(), fit_flags(), format, guarded, started):
        files = {
            "results": done.store_path,
            "table": done.table_path,
            "export": done.export_path,
            "report": done.report_path,
        }
        if not as_json:
            print(end="\n" * bool(reports))
            print(*(f"{name + ':':9}{path}" for name, path in files.items()), sep="\n", end="\n\n")
            print_fit(done.fit)
        reports.append({name: str(path) for name, path in files.items()} | fit_json(done.fit))
    if as_json:
        print(json.dumps(reports if len(reports) > 1 else reports[0], indent=1))
