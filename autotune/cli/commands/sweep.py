"""`autotune sweep`."""

import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autotune.cli.fit_options import names
from autotune.cli.flag_groups import with_flags
from autotune.cli.sweep_options import sweep_options
from autotune.errors import AutotuneError

if TYPE_CHECKING:
    from autotune.sweep.sweeping import SweepOptions


@with_flags(flags=sweep_options)
def command(
    out: Annotated[Path, typer.Option(metavar="R.sqlite", help="The store. An existing one is resumed.")],
    space: Annotated[
        str | None, typer.Argument(metavar="SPACE", help="A built-in space's name, or a TOML file.")
    ] = None,
    *,
    flags: "partial[SweepOptions]",
    replay: Annotated[
        Path | None,
        typer.Option(metavar="TIMINGS.csv", help="Search these recorded timings in place of a space."),
    ] = None,
    arch: Annotated[str | None, typer.Option(help="With --replay: the arch to take, or to name.")] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COL,...", help="With --replay: columns that are not axes.")
    ] = None,
    params: Annotated[
        list[str] | None,
        typer.Option(metavar="COL,...", help="With --replay: columns that hold a variant's parameters."),
    ] = None,
) -> None:
    """Measure a space's variants into a store."""
    # Before the imports, which would take a good part of a short budget.
    started = time.monotonic()
    if replay is not None:
        given = ["a SPACE"] * (space is not None) + [
            "--" + name.rstrip("_").replace("_", "-")
            for name, value in flags.keywords.items()
            if value and name not in ("budget", "start_from")
        ]
        if given:
            raise AutotuneError(f"--replay takes everything from {replay}, so leave out {', '.join(given)}.")
        from autotune.sweep import replaying

        ignored, named = names("--ignore", ignore), names("--params", params)
        search = {name: flags.keywords[name] for name in ("budget", "start_from")}
        found = [
            replaying.replay(replay, out, arch=arch, ignore=ignored, params=named, progress=True, **search)
        ]
    elif space is None:
        raise AutotuneError("Name a SPACE to measure, or recorded timings with --replay TIMINGS.csv.")
    elif arch or ignore or params:
        raise AutotuneError(
            "--arch, --ignore and --params go with --replay. A sweep takes its arch from --device."
        )
    else:
        from autotune.space.loading import load_space
        from autotune.sweep.sweeping import run_sweep

        found = run_sweep(load_space(space), out, flags(), started)
    for results in found:
        run, cells = results.run, results.samples.drop_duplicates([*results.run.axes, "variant"])
        counts = ", ".join(f"{count:,} {status}" for status, count in cells["status"].value_counts().items())
        card = f", {run.fingerprint.get('device')}" if len(found) > 1 else ""
        print(f"{out}: {len(cells):,} cells of {run.space} on {run.arch}{card} ({counts})")
