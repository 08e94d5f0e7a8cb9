"""The options that `import` and `compare` share."""

from pathlib import Path
from typing import Annotated

import typer

from autotune.errors import AutotuneError

Variants = Annotated[
    str, typer.Option(metavar="COL,...", help="In a table with a column for each variant: those columns.")
]
Measure = Annotated[
    str | None,
    typer.Option(help="What those columns hold: time_us, time_ms, time_ns, time_s, time or throughput."),
]
Option = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="An importer's own option.")]


def names(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]


def options(texts: list[str] | None) -> dict[str, str]:
    from autotune.export.plugin import assignments

    return assignments("--option", "unit=ms", texts or ())


def labelled(argument: str) -> Path | tuple[str, Path]:
    """Return `FILE` as a path, and `LABEL=FILE` as a pair."""
    label, equals, path = argument.partition("=")
    if not equals or Path(argument).exists():
        return Path(argument)
    if not label.strip() or not path:
        raise AutotuneError(f"{argument}: write LABEL=FILE, as in mmq=bench.json.")
    # A shell does not expand the ~ in LABEL=~/file.
    return label.strip(), Path(path).expanduser()
