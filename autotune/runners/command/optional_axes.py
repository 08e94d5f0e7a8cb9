"""Axes of a command space that exist only when `--set` names them, and the flags that they set."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from autotune.errors import AutotuneError
from autotune.expr import Expr, Kind, check, evaluate, parse
from autotune.runners.command.options import OptionalAxis, options_of
from autotune.space.model import AxisSpec, Space
from autotune.table.model import EXPR_KINDS


def with_axes(space: Space, named: Collection[str]) -> Space:
    """Return the space with those of its optional axes that are among `named`, in the space's order."""
    for name, axis in options_of(space).optional_axes.items():
        if name in named and name not in space.axis_names:
            # The workload needs some value, until --set replaces it.
            values = tuple(axis.values) or (("",) if axis.kind == "category" else (0,))
            space = replace(
                space, axes=(*space.axes, AxisSpec(name, axis.kind, values, open=not axis.values))
            )
            _condition(space, name, "when", axis.when)
            requires = _condition(space, name, "requires", axis.requires)
            space = replace(space, conditions=(*space.conditions, requires))
    return space


def with_flags(
    command: Sequence[str], axes: Mapping[str, OptionalAxis], problem: Mapping[str, Any]
) -> list[str]:
    """Return the command with the flags of the problem's optional axes added, or given new values."""
    words = list(command)
    for axis in (each for name, each in axes.items() if name in problem):
        for flag, value in axis.flags.items() if evaluate(parse(axis.when), problem) else ():
            at = words.index(flag) if flag in words else len(words)
            words[at : at + 2] = flag, value
    return words


def _condition(space: Space, name: str, key: str, text: str) -> Expr:
    kinds: dict[str, Kind] = {axis.name: EXPR_KINDS[axis.kind] for axis in space.axes}
    where = f"runner.optional_axes.{name}.{key}"
    try:
        check(expr := parse(text, where), kinds, "bool", where=where)
    except AutotuneError as error:
        raise AutotuneError(f"{space.path}: {error}") from error
    return expr
