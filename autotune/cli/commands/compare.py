from typing import Annotated

import typer

from autotune.cli import fit_options as shared
from autotune.cli import import_options
from autotune.errors import AutotuneError, suggest

_FORMATS = ("markdown", "csv")


def command(
    results: Annotated[
        list[str],
        typer.Argument(metavar="[LABEL=]RESULTS...", help="Stores, or any files that import reads."),
    ],
    base: Annotated[
        str | None,
        typer.Option(
            metavar="VARIANT",
            help="Default: the incumbent, else one named like master or before, else the first.",
        ),
    ] = None,
    format: Annotated[
        str, typer.Option(metavar="|".join(_FORMATS), help="The form of the table.")
    ] = "markdown",
    arch: shared.Arch = None,
    space: shared.Space = None,
    ignore: shared.Ignore = None,
    params: shared.Params = None,
    variants: import_options.Variants = "",
    measure: import_options.Measure = None,
    option: import_options.Option = None,
) -> None:
    """Print each variant's speed-up over a base on every problem and model, regressions first."""
    from autotune.results.speedups import compare

    if format not in _FORMATS:
        raise AutotuneError(f"--format: there is no format {format!r}. {suggest(format, _FORMATS)}")
    comparison = compare(
        list(map(import_options.labelled, results)),
        base,
        arch=arch,
        space=space,
        ignore=shared.names("--ignore", ignore),
        params=shared.names("--params", params),
        variants=import_options.names(variants),
        measure=measure,
        options=import_options.options(option),
    )
    print(comparison.csv() if format == "csv" else comparison.markdown(), end="")
