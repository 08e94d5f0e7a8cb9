import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from autotune.cli import fit_options as shared
from autotune.cli.evaluation_text import columns
from autotune.errors import AutotuneError, suggest
from autotune.export.variants import parameters_of
from autotune.table import Choice, Lookup, Table, load_table
from autotune.table.display import visible
from autotune.table.values import listed

log = logging.getLogger(__name__)

_MOST_SHOWN = 12
_SOURCES = {
    "leaf": "the leaf's ranking",
    "incumbent": "the incumbent",
    "overall": "the best overall ranking",
    "none": "nothing: no variant is admissible",
}


def command(
    table: Annotated[Path, typer.Argument(metavar="T.json", help="The table to ask.")],
    problem: Annotated[
        list[str] | None, typer.Argument(metavar="AXIS=VALUE...", help="One problem: a value for each axis.")
    ] = None,
    problems: Annotated[
        Path | None, typer.Option(metavar="P.csv", help="Many problems: a column for each axis, a row each.")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Show the variant that a table chooses for a problem, and why."""
    loaded = load_table(table)
    if bool(problem) == (problems is not None):
        example = " ".join(f"{axis.name}=..." for axis in loaded.axes)
        raise AutotuneError(f"Give either one problem ({example}) or --problems P.csv.")
    lookup, params = Lookup(loaded), parameters_of(loaded)
    if problems is None:
        values = _assignments(problem or [], [axis.name for axis in loaded.axes])
        try:
            choice = lookup.explain(values)
        except AutotuneError as error:
            raise AutotuneError(f"{table}: {error}") from error
        _warn_of_unknown_values(loaded, [values])
        report = {**vars(choice), "params": dict(params.get(choice.variant or "", {}))}
        print(json.dumps(report, indent=1) if as_json else _explanation(loaded, choice, report["params"]))
        return

    from autotune.results.problem_file import read_problems

    rows = read_problems(problems, loaded.axes)
    _warn_of_unknown_values(loaded, rows)
    choices = map(lookup.explain, rows)
    if as_json:
        print(json.dumps([choice.ranking for choice in choices]))
    else:
        lines = [[*(axis.name for axis in loaded.axes), "variant", "unmeasured", "parameters"]]
        for row, choice in zip(rows, choices, strict=True):
            given = _written(params.get(choice.variant or "", {}))
            lines.append(
                [*map(str, row.values()), choice.variant or "none", ", ".join(choice.unmeasured), given]
            )
        print(columns(lines if any(params.values()) else [line[:-1] for line in lines]))


def _written(params: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items())


def _assignments(words: list[str], axes: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for word in words:
        name, equals, value = (each.strip() for each in word.partition("="))
        if not (name and equals and value):
            raise AutotuneError(f"{word}: write AXIS=VALUE with no spaces, as in n=8.")
        # Importing a wide table lowers its titles, and users type them as the table had them.
        name = name.lower() if name not in axes and name.lower() in axes else name
        if values.setdefault(name, value) != value:
            raise AutotuneError(f"{name} is given twice.")
    return values


def _warn_of_unknown_values(table: Table, problems: list[dict[str, Any]]) -> None:
    for axis in table.axes:
        if axis.values is not None:
            for value in sorted({each[axis.name] for each in problems} - set(axis.values)):
                log.warning("%s %r was not measured. %s", axis.name, value, suggest(value, axis.values))


def _explanation(table: Table, choice: Choice, params: Mapping[str, Any]) -> str:
    rows = [["parameters", _written(params)]] * bool(params)
    rows += [["because" if not step else "and", test] for step, test in enumerate(choice.path)]
    for axis in (axis for axis in table.axes if axis.name in choice.unmeasured):
        measured = ", ".join(axis.values) if axis.values is not None else f"{axis.low} to {axis.high}"
        rows.append(["unmeasured", f"{axis.name} lies outside what was measured ({measured})"])
    if choice.unmeasured:
        sizes = {axis.name for axis in table.axes if axis.kind != "category"}
        nearest = table.outside == "nearest" and sizes.issuperset(choice.unmeasured)
        rows.append(["so", "the nearest measured sizes decide" if nearest else "the tree is not used"])
    rows.append(["given by", _SOURCES[choice.source]])
    admitted = [name for name in choice.ranking if name not in choice.excluded]
    rows.append(["ranking", listed(admitted, _MOST_SHOWN) or "none"])
    rows += [["passed over", f"{name}: {why}"] for name, why in choice.excluded.items()][:_MOST_SHOWN]
    if len(choice.excluded) > _MOST_SHOWN:
        rows.append(["passed over", f"{len(choice.excluded) - _MOST_SHOWN:,} more, which --json lists"])
    return f"{visible(choice.variant or 'none')}\n{columns(rows)}"
