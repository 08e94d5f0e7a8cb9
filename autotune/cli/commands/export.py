"""`autotune export`. Its formats and their flags come from the registry of exporters."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from autotune.cli.flag_groups import with_flags
from autotune.errors import AutotuneError
from autotune.export.exporting import check_options, export
from autotune.export.plugin import EXPORTERS, assignments


class _FormatFlags:
    """Reads --format and the formats' own flags. Only asking for its signature loads the plug-ins."""

    @property
    def __signature__(self) -> inspect.Signature:
        formats = "; ".join(f"{each.name}: {each.description}" for each in EXPORTERS)
        flags: dict[str, Any] = {"format": Annotated[str, typer.Option(help=f"{formats}.")]}
        for option in (option for each in EXPORTERS for option in each.options):
            users = ", ".join(e.name for e in EXPORTERS if option.keyword in (o.keyword for o in e.options))
            text = f"{users}: {option.help}{' Repeatable.' * option.repeatable}"
            flag = typer.Option(option.flag, metavar=option.metavar, help=text)
            flags.setdefault(option.keyword, Annotated[list[str] | None, flag])
        parameter = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
        return inspect.Signature(
            [
                parameter(name, annotation=each, default={"format": "c"}.get(name))
                for name, each in flags.items()
            ]
        )

    def __call__(self, out: Path | None, format: str, **typed: list[str] | None) -> dict[str, Any]:
        exporter, keywords = EXPORTERS.get(format), {"format": format}
        check_options(exporter, (keyword for keyword, texts in typed.items() if texts))
        for option in exporter.options:
            if texts := typed[option.keyword]:
                if option.is_file and out and out.resolve() in (Path(each).resolve() for each in texts):
                    raise AutotuneError(
                        f"{out}: that is one of the {option.keyword}. Give --out another name."
                    )
                try:
                    keywords[option.keyword] = option.parse(texts if option.repeatable else texts[-1])
                except ValueError as error:
                    raise AutotuneError(f"{option.flag}: {error}.") from error
        return keywords


@with_flags(keywords=_FormatFlags())
def command(
    tables: Annotated[
        list[Path] | None, typer.Argument(metavar="T.json...", help="Tables of one space, one for each arch.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A file, or for vllm a folder. Default: standard output."),
    ] = None,
    also: Annotated[
        list[str] | None,
        typer.Option(metavar="ARCH=LENDER", help="Give an unmeasured arch another's table. Repeatable."),
    ] = None,
    *,
    keywords: Callable[[Path | None], dict[str, Any]],
) -> None:
    """Write tables as code, as a configuration or as Markdown."""
    text = export(
        tables or (), out=out, also=assignments("--also", "gfx90a=gfx908", also or ()), **keywords(out)
    )
    if out is None:
        print(text, end="")
