"""The options that `sweep` and `tune` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autotune.errors import AutotuneError

if TYPE_CHECKING:
    from autotune.sweep.sweeping import SweepOptions

SpaceArgument = Annotated[
    str, typer.Argument(metavar="SPACE", help="A built-in space's name, or a TOML file.")
]
Device = Annotated[
    str | None,
    typer.Option(
        help="cpu, cuda:N, hip:N, several with commas, or all for every GPU. By default the first GPU, or "
        "else the CPU."
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Measure on this Dask cluster, with a worker for each GPU."),
]
Budget = Annotated[
    str | None,
    typer.Option(
        help="Wall time (60s, 5m), compilation included, or a share of the cells (10%). Default: all."
    ),
]
Model = Annotated[
    Path | None,
    typer.Option(metavar="X.gguf", help="Take the types, shapes and their counts from this model."),
]
Operators = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="Your matrices: .npy, .npz, Matrix Market or a folder. Repeatable."),
]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="AXIS=V,...", help="Replace an axis's values. Repeatable."),
]
Variant = Annotated[
    list[str] | None,
    typer.Option(
        metavar="LABEL=BUILD_DIR", help="A build to time, for spaces that run another program. Repeatable."
    ),
]
MaxTemp = Annotated[
    float | None,
    typer.Option(metavar="CELSIUS", min=1, help="Wait for the card to cool to this before timing."),
]
RetryFailed = Annotated[
    bool, typer.Option("--retry-failed", help="Try again the cells that are stored as failed.")
]
Trials = Annotated[
    int,
    typer.Option(
        metavar="N",
        min=0,
        help="Try N configurations of each variant that has `search`, and add the winners. Default: none.",
    ),
]
StartFrom = Annotated[
    Path | None,
    typer.Option(
        metavar="RESULTS",
        help="Results of another card or toolchain, to guide --budget or --trials. They are not stored.",
    ),
]


def sweep_options(
    device: Device = None,
    scheduler: Scheduler = None,
    budget: Budget = None,
    trials: Trials = 0,
    start_from: StartFrom = None,
    model: Model = None,
    operators: Operators = None,
    set_: Set = None,
    variant: Variant = None,
    max_temp: MaxTemp = None,
    retry_failed: RetryFailed = False,
) -> "SweepOptions":
    """Return the options that the flags stand for."""
    from autotune.sweep.sweeping import SweepOptions

    return SweepOptions(
        device=device,
        scheduler=scheduler,
        budget=budget,
        trials=trials,
        start_from=start_from,
        model=model,
        operators=operators or (),
        values=axis_values(set_),
        builds=builds(variant),
        max_temp_c=max_temp,
        retry_failed=retry_failed,
        progress=True,
    )


def axis_values(assignments: list[str] | None) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for assignment in assignments or ():
        name, equals, listed = assignment.partition("=")
        if not equals:
            raise AutotuneError(f"--set {assignment}: write AXIS=VALUE,VALUE, as in --set n=1,8,64.")
        values.setdefault(name.strip(), []).extend(each.strip() for each in listed.split(",") if each.strip())
    return values


def builds(assignments: list[str] | None) -> dict[str, str]:
    folders: dict[str, str] = {}
    for assignment in assignments or ():
        label, _, folder = assignment.partition("=")
        if not label or not folder or label in folders:
            raise AutotuneError(f"--variant {assignment}: write LABEL=BUILD_DIR, with each label once.")
        folders[label] = folder
    return folders
