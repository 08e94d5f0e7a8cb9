"""`autotune accept`."""

from pathlib import Path
from typing import Annotated

import typer

from autotune.table.display import visible


def command(
    contribution: Annotated[Path, typer.Argument(metavar="FILE.zip", help="From `autotune contribute`.")],
    into: Annotated[Path, typer.Option(metavar="DIR", help="The root of the checkout.")] = Path(),
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite this card's earlier files.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only validate.")] = False,
) -> None:
    """Validate a contribution, and file it in results/ and models/. Exits with 1 if a table is held back."""
    from autotune.contribution import accept

    done = accept(contribution, into, replace=replace, dry_run=dry_run)
    lines = [f"{done.device} ({done.arch})"]
    lines += [f"  {space}: {remark}" for space, remarks in done.remarks.items() for remark in remarks]
    lines += [f"{'Would write' if dry_run else 'Wrote'} {path}" for path in done.files]
    print(*map(visible, lines), sep="\n")
    raise typer.Exit(1 if done.held_back else 0)
