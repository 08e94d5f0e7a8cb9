"""`autotune build`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from autotune.cli.sweep_options import Operators, Set, SpaceArgument, axis_values


def command(
    space: SpaceArgument,
    arch: Annotated[str, typer.Option(help="Such as sm_90, gfx942 or x86-64-v3.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the binaries and manifest.json go.")],
    operators: Operators = None,
    set_: Set = None,
) -> None:
    """Compile a space's kernels for an arch. Needs no GPU."""
    from autotune.runners.kernel.building import build
    from autotune.sweep.progress import ProgressBar

    with ProgressBar(shown=True) as bar:
        values, show = axis_values(set_), partial(bar.show, "compiling")
        files = build(space, arch, out, values=values, operators=operators or (), on_progress=show)
    print(f"{out}: {len(files)} binaries for {arch}")
