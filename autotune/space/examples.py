"""The problems whose plans show which source files a variant uses."""

import zlib
from collections.abc import Iterable
from typing import TypeAlias

from autotune.space.conditions import Conditions
from autotune.space.model import Space, VariantSpec
from autotune.table import AxisValue

_Row: TypeAlias = tuple[AxisValue, ...]
_SAMPLED = 32


def example_problems(
    space: Space,
    conditions: Conditions,
    variant: VariantSpec,
    declared: Iterable[_Row],
    swept: Iterable[_Row],
) -> list[_Row]:
    """Return the extremes of the variant's problems, and a fixed sample of the others.

    They come from the declared workload where it has any, so that --set and --model change no hash.
    """
    if rows := [row for row in declared if conditions.admits(variant, row)]:
        return (
            extremes(space, rows) + sorted(rows, key=lambda row: zlib.crc32(ascii(row).encode()))[:_SAMPLED]
        )
    return extremes(space, (row for row in swept if conditions.admits(variant, row)))


def extremes(space: Space, rows: Iterable[_Row]) -> list[_Row]:
    """Return the first and the last problem in each combination of categories."""
    slots = [slot for slot, axis in enumerate(space.axes) if axis.kind == "category"]
    groups: dict[_Row, list[_Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[slot] for slot in slots), []).append(row)
    return [row for group in groups.values() for row in (min(group), max(group))]
