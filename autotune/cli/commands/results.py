from pathlib import Path
from typing import Annotated

import typer

from autotune.errors import AutotuneError


def command(
    paths: Annotated[list[Path], typer.Argument(metavar="RESULTS...", help="Stores or tidy CSVs.")],
    csv: Annotated[bool, typer.Option("--csv", help="Print every sample as tidy CSV.")] = False,
    arch: Annotated[str | None, typer.Option(help="Only this arch.")] = None,
    space: Annotated[str | None, typer.Option(help="Only this space.")] = None,
    device: Annotated[str | None, typer.Option(help="With --csv: only the card of this name.")] = None,
) -> None:
    """Summarise runs, fingerprints and failures, or print the samples."""
    from autotune.results.listing import summary, tidy_csv

    if csv:
        print(tidy_csv(paths, arch=arch, space=space, device=device), end="")
    elif device is not None:
        raise AutotuneError("--device is for --csv. The summary lists every card.")
    else:
        print(summary(paths, arch=arch, space=space))
