"""`autotune contribute`."""

from pathlib import Path
from typing import Annotated

import typer

from autotune.cli.sweep_options import Set, axis_values


def command(
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.zip", help="Default: contribution-ARCH.zip.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="cpu, cuda:N or hip:N. Default: the first GPU.")] = None,
    budget: Annotated[str, typer.Option(help="For all the tuning. The selftests come on top.")] = "10m",
    space: Annotated[
        list[str] | None, typer.Option(help="Only this built-in family. Repeatable. Default: all.")
    ] = None,
    set_: Set = None,
) -> None:
    """Check and tune every built-in family, and write one file for a pull request."""
    from autotune.contribution import contribute

    done = contribute(
        out, device=device, budget=budget, spaces=space or (), values=axis_values(set_), progress=True
    )
    for name, outcome in done.spaces.items():
        print(
            f"{name}: selftest {outcome.selftest}, {'see the warning above' if outcome.errors else 'tuned'}"
        )
    print(
        f"Attach {done.path} to a pull request{'' if done.passed else '. Failures are as useful as tables'}."
    )
    raise typer.Exit(0 if done.passed else 1)
