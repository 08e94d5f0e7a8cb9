from pathlib import Path
from typing import Annotated

import typer

from autotune.errors import AutotuneError
from autotune.table.display import visible


def command(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="[LABEL=]FILE...",
            help="LABEL names that file's variant. By default the file's name does.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="R.sqlite", help="The store to create or add to.")],
    arch: Annotated[
        str | None, typer.Option(help="The arch of files that state none: gfx908, sm_90.")
    ] = None,
    ignore: Annotated[str, typer.Option(metavar="COL,...", help="CSV columns that are not axes.")] = "",
    variants: Annotated[
        str, typer.Option(metavar="COL,...", help="In a CSV with a column a variant: those columns.")
    ] = "",
    measure: Annotated[
        str | None,
        typer.Option(help="What those columns hold: time_us, time_ms, time_ns, time_s, time or throughput."),
    ] = None,
) -> None:
    """Read llama-bench, compare-llama-bench.py, test-backend-ops or CSV output into a results store."""
    from autotune.results.importing import import_files

    ignored, columns = (
        [each.strip() for each in text.split(",") if each.strip()] for text in (ignore, variants)
    )
    for each in import_files(
        map(_labelled, files), out, arch=arch, ignore=ignored, variants=columns, measure=measure
    ):
        known = f", {each.samples - each.added} already there" if each.added < each.samples else ""
        what = f"{each.path}: {each.space} on {each.arch}: {', '.join(each.variants)}"
        print(f"{visible(what)}: {each.added} samples added{known}")


def _labelled(argument: str) -> Path | tuple[str, Path]:
    label, equals, path = argument.partition("=")
    if not equals or Path(argument).exists():
        return Path(argument)
    if not label.strip() or not path:
        raise AutotuneError(f"{argument}: write LABEL=FILE, as in mmq=bench.json.")
    # A shell does not expand the ~ in LABEL=~/file.
    return label.strip(), Path(path).expanduser()
