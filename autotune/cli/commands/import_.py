from pathlib import Path
from typing import Annotated

import typer

from autotune.errors import AutotuneError
from autotune.table.display import visible


def _list_formats(asked: bool) -> None:
    if asked:
        from autotune.results.importers import IMPORTERS

        for importer in IMPORTERS:
            print(f"{importer.name:18}{importer.description}")
            for name, text in importer.options.items():
                print(f"{'':20}{name}: {text}")
        raise typer.Exit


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
    format: Annotated[str | None, typer.Option(help="The importer. By default it is detected.")] = None,
    option: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="An importer's own option.")
    ] = None,
    list_formats: Annotated[
        bool,
        typer.Option("--list-formats", callback=_list_formats, is_eager=True, help="List the importers."),
    ] = False,
) -> None:
    """Read other tools' output, such as llama-bench's or a CSV, into a results store."""
    from autotune.export.plugin import assignments
    from autotune.results.importing import import_files

    for each in import_files(
        map(_labelled, files),
        out,
        arch=arch,
        ignore=_names(ignore),
        variants=_names(variants),
        measure=measure,
        format=format,
        options=assignments("--option", "unit=ms", option or ()),
    ):
        known = f", {each.samples - each.added} already there" if each.added < each.samples else ""
        what = f"{each.path}: {each.space} on {each.arch}: {', '.join(each.variants)}"
        print(f"{visible(what)}: {each.added} samples added{known}")


def _names(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]


def _labelled(argument: str) -> Path | tuple[str, Path]:
    label, equals, path = argument.partition("=")
    if not equals or Path(argument).exists():
        return Path(argument)
    if not label.strip() or not path:
        raise AutotuneError(f"{argument}: write LABEL=FILE, as in mmq=bench.json.")
    # A shell does not expand the ~ in LABEL=~/file.
    return label.strip(), Path(path).expanduser()
