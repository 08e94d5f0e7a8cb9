"""Axis values as users type or pass them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from autotune.errors import AutotuneError, suggest
from autotune.expr import INT_MAX, INT_MIN
from autotune.table.model import Axis, AxisKind, AxisValue


def axis_value(name: str, kind: AxisKind, given: Any) -> AxisValue:
    """Return `given`, which may be text, as a value of the axis."""
    if kind == "category":
        return str(given)
    try:
        number = float(given)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if isinstance(given, bool) or not math.isfinite(number) or (kind == "int" and not number.is_integer()):
        raise AutotuneError(f"{name} must be {'an integer' if kind == 'int' else 'a number'}, not {given!r}.")
    if kind == "float":
        return number
    try:
        integer = int(given)
    except ValueError:
        integer = int(number)
    if not INT_MIN <= integer <= INT_MAX:
        raise AutotuneError(f"{name}={given} does not fit in 64 bits.")
    return integer


def problem_row(axes: Sequence[Axis], problem: Mapping[str, Any]) -> tuple[AxisValue, ...]:
    """Return the problem's values in the order of `axes`."""
    names = [axis.name for axis in axes]
    for name in problem:
        if name not in names:
            raise AutotuneError(f"There is no axis {name!r}. {suggest(name, names)}")
    if missing := [name for name in names if name not in problem]:
        raise AutotuneError(f"The problem needs a value for {', '.join(missing)}.")
    return tuple(axis_value(axis.name, axis.kind, problem[axis.name]) for axis in axes)


def problem_text(problem: Mapping[str, object]) -> str:
    """Return the problem as `NAME=VALUE` words, as `autotune select` takes it."""
    return " ".join(f"{name}={value}" for name, value in problem.items())


def listed(names: Sequence[str], most: int = 12) -> str:
    """Return the names joined by commas, with a count in place of those past the first `most`."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
