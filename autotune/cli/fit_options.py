"""The options that `fit`, `eval` and `tune` share."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from autotune.errors import AutotuneError
from autotune.table import Table, load_table

if TYPE_CHECKING:
    from autotune.learn import FitOptions
    from autotune.results.model import Results

Texts = list[str] | None
_count, _percent, _axes = (partial(typer.Option, metavar=each) for each in ("N", "PERCENT", "AXIS,..."))
ResultsArgument = Annotated[list[Path], typer.Argument(metavar="RESULTS...", help="Stores or tidy CSVs.")]
ReadResults = Callable[[list[Path]], "list[Results]"]
Arch = Annotated[
    str | None,
    typer.Option(help="Use only this arch's results. It is also the arch of a CSV that names none."),
]
Space = Annotated[str | None, typer.Option(help="Use only this space's results.")]
Ignore = Annotated[list[str] | None, typer.Option(metavar="COL,...", help="Columns that are not axes.")]
Params = Annotated[
    list[str] | None, typer.Option(metavar="COL,...", help="Columns that hold a variant's parameters.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of text.")]


def read_results(
    paths: list[Path],
    /,
    *,
    ignore: Ignore = None,
    arch: Arch = None,
    space: Space = None,
    params: Params = None,
) -> "list[Results]":
    """Load the results that the flags select."""
    from autotune.results.loading import load_results

    return load_results(
        paths, arch=arch, space=space, ignore=names("--ignore", ignore), params=names("--params", params)
    )


def fit_options(
    *,
    form: Annotated[
        str | None,
        typer.Option(
            metavar="tree|thresholds",
            help="thresholds: the batch sizes at which each type's choice changes. Default: the space's.",
        ),
    ] = None,
    along: Annotated[
        str | None, typer.Option(metavar="AXIS", help="The axis of those thresholds. Default: the batch.")
    ] = None,
    max_leaves: Annotated[
        int | None, _count(help="At most this many leaves. Default: by validation.")
    ] = None,
    max_variants: Annotated[int | None, _count(help="Use only the best N variants.")] = None,
    incumbent: Annotated[
        str | None,
        typer.Option(
            metavar="EXPR|TABLE",
            help='The rule in use today: a variant, an expression such as \'"a" if n <= 8 else "b"\', or an '
            "earlier table's file. Default: the space's.",
        ),
    ] = None,
    min_gain: Annotated[
        str | None, _percent(help="Leave the incumbent only for a win beyond this, and beyond noise.")
    ] = None,
    guard: Annotated[
        str | None, _percent(help="The most that a measured problem may lose to the incumbent, or off.")
    ] = None,
    split_on: Annotated[Texts, _axes(help="The axes that the tree may test. Default: all.")] = None,
    no_derived: Annotated[
        bool, typer.Option("--no-derived", help="Let the tree test only the axes and the space's features.")
    ] = False,
    group_by: Annotated[
        Texts, _axes(help="The axes of a shape, which is held out whole. Default: the sizes but the batch.")
    ] = None,
    requires: Annotated[
        Texts,
        typer.Option(
            metavar="VARIANT=EXPR", help="Where a variant can run, as in 'mmvq=n <= 8'. Repeatable."
        ),
    ] = None,
    outside: Annotated[
        str | None,
        typer.Option(
            metavar="incumbent|nearest",
            help="What a size out of range gets. Default: incumbent for a guarded tree, else nearest.",
        ),
    ] = None,
    effort: Annotated[
        float, typer.Option(metavar="SHARE", help="Below 1, fit in about this share of the time, less well.")
    ] = 1.0,
    weigh: Annotated[
        str | None,
        typer.Option(
            metavar="count|time",
            help="Count a problem by its weight, or its weight times its time. Default: time with --model.",
        ),
    ] = None,
) -> "FitOptions":
    """Return the options that the flags give."""
    from autotune.learn import FitOptions

    return FitOptions(
        max_leaves=max_leaves,
        max_variants=max_variants,
        incumbent=None if incumbent is None else _incumbent(incumbent),
        min_gain=0.0 if min_gain is None else fraction("--min-gain", min_gain),
        guard=None if guard is None or guard.strip().lower() == "off" else fraction("--guard", guard),
        split_on=names("--split-on", split_on),
        derived_features=not no_derived,
        group_by=names("--group-by", group_by),
        requires=_requires(requires or []),
        outside=cast(Any, outside),
        effort=effort,
        weigh=cast(Any, weigh),
        form=cast(Any, form),
        along=along,
    )


def fraction(flag: str, text: str) -> float:
    """Return `5%` as 0.05. A bare number other than 0 could be either, so it is refused."""
    match = re.fullmatch(r"\s*([-+]?(?:[0-9]+[.,]?[0-9]*|\.[0-9]+))\s*(%?)\s*", text)
    if not match:
        raise AutotuneError(f"{flag} {text}: write a percentage, as in {flag} 5%.")
    number = float(match[1].replace(",", "."))
    if not 0 <= number <= 100:
        raise AutotuneError(f"{flag} {text}: it must be from 0% to 100%.")
    if number and not match[2]:
        readings = f"{number:g}%" + f" or {100 * number:g}%" * (number <= 1)
        raise AutotuneError(f"{flag} {text} is ambiguous. Write it with a percent sign: {readings}.")
    return number / 100


def names(flag: str, lists: list[str] | None) -> tuple[str, ...]:
    """Return the names in one or several comma-separated lists."""
    found = [name.strip() for each in lists or () for name in each.split(",") if name.strip()]
    if lists and not found:
        raise AutotuneError(f"{flag} needs at least one name.")
    return tuple(dict.fromkeys(found))


def _incumbent(text: str) -> str | Table:
    return load_table(text) if text.lower().endswith(".json") or os.path.isfile(text) else text  # noqa: PTH113 (an expression may be too long for a path)


def _requires(assignments: list[str]) -> dict[str, str]:
    conditions: dict[str, str] = {}
    for assignment in assignments:
        # The first = that is not part of a comparison.
        match = re.fullmatch(
            r"\s*(.*?[^<>=!\s]|[^=]*>(?==[A-Za-z_(]))\s*=(?!=)\s*(\S.*)", assignment, re.DOTALL
        )
        if not match:
            raise AutotuneError(
                f"--requires {assignment}: write VARIANT=EXPR, as in --requires 'mmvq=n <= 8'."
            )
        name, text = match.groups()
        conditions[name] = f"({conditions[name]}) and ({text})" if name in conditions else text
    return conditions
