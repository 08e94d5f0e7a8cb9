"""`autotune sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from autotune.cli import sweep_options as shared


def command(
    space: shared.SpaceArgument,
    out: Annotated[Path, typer.Option(metavar="R.sqlite", help="The store. An existing one is resumed.")],
    device: shared.Device = None,
    budget: shared.Budget = None,
    model: shared.Model = None,
    set_: shared.Set = None,
    variant: shared.Variant = None,
    max_temp: shared.MaxTemp = None,
    retry_failed: shared.RetryFailed = False,
) -> None:
    """Measure a space's variants into a store."""
    from autotune.sweep.sweeping import SweepOptions, sweep

    options = SweepOptions(
        device=device,
        budget=budget,
        model=model,
        values=shared.axis_values(set_),
        builds=shared.builds(variant),
        max_temp_c=max_temp,
        retry_failed=retry_failed,
        progress=True,
    )
    results = sweep(space, out, options)
    cells = results.samples.drop_duplicates([*results.run.axes, "variant"])
    counts = ", ".join(f"{count:,} {status}" for status, count in cells["status"].value_counts().items())
    print(f"{out}: {len(cells):,} cells of {results.run.space} on {results.run.arch} ({counts})")
