"""`autotune diff`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autotune.cli import fit_options as shared
from autotune.cli.evaluation_text import counted
from autotune.cli.flag_groups import with_flags
from autotune.errors import AutotuneError
from autotune.table import load_table
from autotune.table.display import visible
from autotune.table.values import problem_text

if TYPE_CHECKING:
    from autotune.checking import Difference


@with_flags(read=shared.read_results)
def command(
    old: Annotated[Path, typer.Argument(metavar="OLD.json", help="One table.")],
    new: Annotated[Path, typer.Argument(metavar="NEW.json", help="Another with the same axes.")],
    results: Annotated[
        list[Path] | None, typer.Argument(metavar="[RESULTS]...", help="Timings that say what it costs.")
    ] = None,
    *,
    read: shared.ReadResults,
    as_json: shared.Json = False,
) -> None:
    """Show where two tables choose differently, and what that costs. Exit with 1 if they do."""
    from autotune.checking import diff_tables

    before, after, timings = load_table(old), load_table(new), None
    if results:
        found = read(results)
        found = [each for each in found if each.run.space == after.space] or found
        found = [each for each in found if each.run.arch == after.arch] or found
        card = after.provenance.get("device")
        timings, *others = [each for each in found if each.run.fingerprint.get("device") == card] or found
        if others:
            listed = ", ".join(f"{each.run.space} on {each.run.arch}" for each in found)
            raise AutotuneError(f"There are results for {listed}. Choose with --arch or --space.")
    try:
        difference = diff_tables(before, after, timings)
    except AutotuneError as error:
        raise AutotuneError(f"{old} and {new}: {error}") from error
    if as_json:
        print(json.dumps(asdict(difference), indent=1))
    else:
        among = f"measured on {timings.run.arch}" if timings else "of a grid over their ranges"
        print(*map(visible, _lines(difference, among)), sep="\n")
        if difference.disagreements and not timings:
            print("\nName results after the tables to see what that costs.")
    raise typer.Exit(1 if difference.disagreements else 0)


def _lines(difference: "Difference", among: str) -> list[str]:
    total = f"{counted(difference.problems, 'problem')} {among}"
    if not difference.disagreements:
        return [f"The tables agree on all {total}."]
    lines = [
        f"The tables disagree on {sum(each.problems for each in difference.disagreements):,} of {total}."
    ]
    if difference.time_ratio:
        but = f", without {difference.untimed:,} whose choice has no time" * bool(difference.untimed)
        lines.append(
            f"Over all problems the new takes {difference.time_ratio:.4f}x the time of the old{but}."
        )
    for each in difference.disagreements:
        cost = f", {each.time_ratio:.3f}x the time" if each.time_ratio else ""
        extent = " ".join(
            f"{name}={(',' if isinstance(values[0], str) else '..').join(map(str, dict.fromkeys(values)))}"
            for name, values in each.extent.items()
        )
        example = problem_text(each.example)
        lines += [
            "",
            f"{each.old or 'none'} -> {each.new or 'none'}: {counted(each.problems, 'problem')}{cost}",
            f"  within {extent}",
            f"  at worst {each.worst_ratio:.3f}x: {example}" if each.worst_ratio else f"  such as {example}",
        ]
    return lines
