from pathlib import Path
from typing import Annotated

import typer

from autotune.errors import AutotuneError


def command(
    tables: Annotated[
        list[Path] | None, typer.Argument(metavar="T.json...", help="Tables of one space, one for each arch.")
    ] = None,
    format: Annotated[
        str,
        typer.Option(help="c, ggml, gimmik, gimmik-python, python, markdown, or override (takes no table)."),
    ] = "c",
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: standard output.")] = None,
    also: Annotated[
        list[str] | None,
        typer.Option(metavar="ARCH=LENDER", help="Give an unmeasured arch another's table. Repeatable."),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="c, ggml: the name in identifiers. Default: the space's.")
    ] = None,
    returns: Annotated[
        list[str] | None,
        typer.Option(metavar="VARIANT=C_EXPR", help="ggml: what to return in place of an enum. Repeatable."),
    ] = None,
    build_flag: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VARIANT", help="ggml: list the types to compile apart for it. Default: wave64."
        ),
    ] = None,
    results: Annotated[
        list[Path] | None,
        typer.Option(metavar="R", help="markdown: take before and after from these results. Repeatable."),
    ] = None,
) -> None:
    """Write tables as a C header, a ggml function, a GiMMiK configuration, a Python module or Markdown."""
    from autotune.export import export
    from autotune.results.loading import load_results

    if out is not None and out.resolve() in (each.resolve() for each in results or ()):
        raise AutotuneError(f"{out}: that is one of the results. Give --out another name.")
    text = export(
        tables or (),
        format,
        out=out,
        name=name,
        also=_pairs(also, "--also", "gfx90a=gfx908"),
        returns=_pairs(returns, "--returns", "mmq=true"),
        build_flags=build_flag or (),
        results=load_results(results) if results else (),
    )
    if out is None:
        print(text, end="")


def _pairs(assignments: list[str] | None, flag: str, example: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for assignment in assignments or ():
        left, _, right = (each.strip() for each in assignment.partition("="))
        if not left or not right:
            raise AutotuneError(f"{flag} {assignment}: write it as in {flag} {example}.")
        if pairs.setdefault(left, right) != right:
            raise AutotuneError(f"{flag} gives {left} twice.")
    return pairs
