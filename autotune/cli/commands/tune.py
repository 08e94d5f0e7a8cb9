"""`autotune tune`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from autotune.cli import fit_options as fitting
from autotune.cli import sweep_options as sweeping


def command(
    space: sweeping.SpaceArgument,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For the results, table, export and report.")
    ] = Path("autotune-out"),
    format: Annotated[str, typer.Option(help="c, ggml, gimmik, gimmik-python, python or markdown.")] = "c",
    device: sweeping.Device = None,
    budget: sweeping.Budget = None,
    trials: sweeping.Trials = 0,
    model: sweeping.Model = None,
    operators: sweeping.Operators = None,
    set_: sweeping.Set = None,
    variant: sweeping.Variant = None,
    max_temp: sweeping.MaxTemp = None,
    retry_failed: sweeping.RetryFailed = False,
    max_leaves: fitting.MaxLeaves = None,
    max_variants: fitting.MaxVariants = None,
    incumbent: fitting.Incumbent = None,
    min_gain: fitting.MinGain = None,
    guard: fitting.Guard = None,
    split_on: fitting.SplitOn = None,
    no_derived: fitting.NoDerived = False,
    group_by: fitting.GroupBy = None,
    requires: fitting.Requires = None,
    outside: fitting.Outside = None,
    effort: fitting.Effort = 1.0,
    as_json: fitting.Json = False,
) -> None:
    """Sweep, fit and export. With an incumbent, the guard is 5% unless --guard says otherwise."""
    started = time.monotonic()
    import json

    from autotune.cli.fit_summary import fit_json, print_fit
    from autotune.sweep.sweeping import SweepOptions
    from autotune.tuning import run_tuning

    sweep_options = SweepOptions(
        device=device,
        budget=budget,
        trials=trials,
        model=model,
        operators=operators or (),
        values=sweeping.axis_values(set_),
        builds=sweeping.builds(variant),
        max_temp_c=max_temp,
        retry_failed=retry_failed,
        progress=True,
    )
    fit_options = fitting.fit_options(
        max_leaves=max_leaves,
        max_variants=max_variants,
        incumbent=incumbent,
        min_gain=min_gain,
        guard=guard,
        split_on=split_on,
        no_derived=no_derived,
        group_by=group_by,
        requires=requires,
        outside=outside,
        effort=effort,
    )
    done = run_tuning(space, out, sweep_options, fit_options, format, guard is None, started)
    files = {
        "results": done.store_path,
        "table": done.table_path,
        "export": done.export_path,
        "report": done.report_path,
    }
    if as_json:
        print(json.dumps({name: str(path) for name, path in files.items()} | fit_json(done.fit), indent=1))
    else:
        print(*(f"{name + ':':9}{path}" for name, path in files.items()), sep="\n", end="\n\n")
        print_fit(done.fit)
