"""`autotune check`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autotune.cli import fit_options as shared
from autotune.cli import sweep_options as sweeping
from autotune.cli.evaluation_text import counted
from autotune.table.display import visible
from autotune.table.values import problem_text

if TYPE_CHECKING:
    from autotune.checking import Check, Drift

_MOST_CAUSES = 30


def command(
    table: Annotated[Path, typer.Argument(metavar="T.json", help="The table to check.")],
    space: Annotated[
        str | None,
        typer.Option(help="Its space. Default: NAME.toml above the table or here, or else the built-in one."),
    ] = None,
    device: Annotated[
        str | None, typer.Option(help="cpu, cuda:N, hip:N or none. Default: the table's card, if it is here.")
    ] = None,
    budget: Annotated[str, typer.Option(help="Wall time, compilation included.")] = "60s",
    tolerance: Annotated[
        str, typer.Option(metavar="PERCENT", help="How much a problem's regret may grow.")
    ] = "5%",
    variant: sweeping.Variant = None,
    model: Annotated[
        Path | None, typer.Option(metavar="X.gguf", help="The sweep's model, for a space that runs it.")
    ] = None,
    operators: sweeping.Operators = None,
    as_json: shared.Json = False,
) -> None:
    """Exit with 1 if the table's kernels, variants, space or toolchain changed, or it has regressed."""
    from autotune.checking import check_table

    found = check_table(
        table,
        space,
        device=device,
        budget=budget,
        tolerance=shared.fraction("--tolerance", tolerance),
        builds=sweeping.builds(variant),
        model=model,
        operators=operators or (),
    )
    if as_json:
        print(json.dumps({"passed": found.passed, **asdict(found)}, indent=1, default=str))
    else:
        print(*map(visible, _lines(table, found)), sep="\n")
    raise typer.Exit(0 if found.passed else 1)


def _lines(table: Path, found: "Check") -> list[str]:
    faults = [word for word, any_ in (("is stale", found.stale), ("has regressed", found.drifts)) if any_]
    lines = [f"{table} {' and '.join(faults) or 'is up to date'}, against {found.space_path}."]
    lines += [f"  stale: {cause}" for cause in found.stale[:_MOST_CAUSES]]
    if len(found.stale) > _MOST_CAUSES:
        lines.append(f"  stale: {len(found.stale) - _MOST_CAUSES:,} more causes, which --json lists")
    lines += [f"  regressed: {_drift_text(each)}" for each in found.drifts]
    if found.time_ratio:
        ends = f" and {found.retimed_ends:,} at and between the ends of the axes" * bool(found.retimed_ends)
        lines.append(
            f"  timed again: {counted(found.retimed, 'problem')} beside thresholds{ends}, where the choices "
            f"take {found.time_ratio:.2f}x the time they did"
        )
    lines += [f"  not checked: {what}" for what in found.unchecked]
    if found.drifts and not found.stale:
        lines.append("Run `autotune tune` with a new --out: the stored times no longer hold.")
    elif found.stale:
        lines.append("Run `autotune tune` again. With the same --out, it times only what has changed.")
    return lines


def _drift_text(drift: "Drift") -> str:
    problem = problem_text(drift.problem)
    if drift.failure:
        return f"{problem}: {drift.variant} now fails ({drift.failure.splitlines()[0]})"
    return (
        f"{problem}: {drift.variant} takes {drift.regret_now:.2f}x the time of {drift.rival}; "
        f"its regret was {drift.regret_then:.2f}"
    )
