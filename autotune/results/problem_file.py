"""Reading a CSV of problems to look up."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.results.text.numerals import sizes
from autotune.results.text.sheets import Sheet, find_sheets, key, read_plain_or_gzip
from autotune.table import Axis, AxisValue
from autotune.table.values import axis_value


def read_problems(path: Path, axes: Sequence[Axis]) -> list[dict[str, AxisValue]]:
    """Return a problem for each row, in the file's order. Columns that are not axes are skipped."""
    text, wanted = read_plain_or_gzip(path), {key(axis.name) for axis in axes}

    # A single column has no delimiter to be known by, so the second attempt gives it one.
    for form in (text, "".join(f"{line}\t\n" for line in text.splitlines())):
        if sheets := find_sheets(form, str(path), lambda keys: not wanted.isdisjoint(keys)):
            rows = (
                row for sheet in sheets for row in zip(*(_column(sheet, axis) for axis in axes), strict=True)
            )
            return [{axis.name: value for axis, value in zip(axes, row, strict=True)} for row in rows]
    raise AutotuneError(f"{path}: no header names the table's axes ({', '.join(a.name for a in axes)}).")


def _column(sheet: Sheet, axis: Axis) -> Iterator[AxisValue]:
    if (title := axis.name if axis.name in sheet.rows else sheet.titles.get(key(axis.name))) is None:
        raise AutotuneError(f"{sheet.source}: it needs a column {axis.name}. It has {', '.join(sheet.rows)}.")
    if "" in (cells := sheet.rows[title].tolist()):
        raise AutotuneError(f"{sheet.place(title, '')}: it is empty. Fill it in or delete the row.")
    numbers = None if axis.kind == "category" or not cells else sizes(sheet, title)
    for cell, given in zip(cells, cells if numbers is None else numbers.tolist(), strict=True):
        try:
            yield axis_value(axis.name, axis.kind, given)
        except AutotuneError as error:
            raise AutotuneError(f"{sheet.place(title, cell)}: {error}") from error
