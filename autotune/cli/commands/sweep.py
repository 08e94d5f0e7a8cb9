"""`autotune sweep`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from autotune.cli import sweep_options as shared
from autotune.errors import AutotuneError


def command(
    out: Annotated[Path, typer.Option(metavar="R.sqlite", help="The store. An existing one is resumed.")],
    space: Annotated[
        str | None, typer.Argument(metavar="SPACE", help="A built-in space's name, or a TOML file.")
    ] = None,
    device: shared.Device = None,
    budget: shared.Budget = None,
    trials: shared.Trials = 0,
    model: shared.Model = None,
    operators: shared.Operators = None,
    set_: shared.Set = None,
    variant: shared.Variant = None,
    max_temp: shared.MaxTemp = None,
    retry_failed: shared.RetryFailed = False,
    replay: Annotated[
        Path | None,
        typer.Option(metavar="TIMINGS.csv", help="Search these recorded timings in place of a space."),
    ] = None,
    arch: Annotated[str | None, typer.Option(help="With --replay: the arch to take, or to name.")] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COL,...", help="With --replay: columns that are not axes.")
    ] = None,
) -> None:
    """Measure a space's variants into a store."""
    # Before the imports, which would take a good part of a short budget.
    started = time.monotonic()
    if replay is not None:
        for_device = {
            "a SPACE": space,
            "--device": device,
            "--trials": trials,
            "--model": model,
            "--operators": operators,
            "--set": set_,
            "--variant": variant,
            "--max-temp": max_temp,
            "--retry-failed": retry_failed,
        }
        if given := [name for name, value in for_device.items() if value]:
            raise AutotuneError(f"--replay takes everything from {replay}, so leave out {', '.join(given)}.")
        from autotune.sweep import replaying

        ignored = [each.strip() for text in ignore or () for each in text.split(",") if each.strip()]
        results = replaying.replay(replay, out, budget=budget, arch=arch, ignore=ignored, progress=True)
    elif space is None:
        raise AutotuneError("Name a SPACE to measure, or recorded timings with --replay TIMINGS.csv.")
    elif arch or ignore:
        raise AutotuneError("--arch and --ignore go with --replay. A sweep takes its arch from --device.")
    else:
        from autotune.space.loading import load_space
        from autotune.sweep.sweeping import SweepOptions, run_sweep

        options = SweepOptions(
            device=device,
            budget=budget,
            trials=trials,
            model=model,
            operators=operators or (),
            values=shared.axis_values(set_),
            builds=shared.builds(variant),
            max_temp_c=max_temp,
            retry_failed=retry_failed,
            progress=True,
        )
        results = run_sweep(load_space(space), out, options, started)
    cells = results.samples.drop_duplicates([*results.run.axes, "variant"])
    counts = ", ".join(f"{count:,} {status}" for status, count in cells["status"].value_counts().items())
    print(f"{out}: {len(cells):,} cells of {results.run.space} on {results.run.arch} ({counts})")
