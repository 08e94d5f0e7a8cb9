"""`autotune report`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from autotune.cli import fit_options as shared
from autotune.cli.flag_groups import with_flags
from autotune.errors import AutotuneError
from autotune.files import check_writable
from autotune.table import load_table

log = logging.getLogger(__name__)


@with_flags(read=shared.read_results)
def command(
    results: shared.ResultsArgument,
    out: Annotated[Path, typer.Option(metavar="R.html", help="The file to write.")],
    table: Annotated[
        Path | None, typer.Option(metavar="T.json", help="The table to judge. Default: a quick fit.")
    ] = None,
    *,
    read: shared.ReadResults,
) -> None:
    """Write one HTML file: how much faster a table is, what got slower, its rule, and how far to trust it."""
    from autotune.report import write_report

    if out.resolve() in (each.resolve() for each in (*results, table) if each):
        raise AutotuneError(
            f"{out}: that is one of the inputs. Give --out another name, such as report.html."
        )
    if out.is_dir():
        raise AutotuneError(f"{out}: that is a folder. Give --out a file, such as {out / 'report.html'}.")
    check_writable(out)
    loaded = load_table(table) if table else None
    write_report(read(results), out, loaded)
    log.info("wrote %s", out)
