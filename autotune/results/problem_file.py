"""Reading a CSV of problems to look up."""

from collections.abc import Sequence
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.results.text.numerals import sizes
from autotune.results.text.sheets import find_sheets, key, read_plain_or_gzip
from autotune.table import Axis, AxisValue
from autotune.table.values import axis_value


def read_problems(path: Path, axes: Sequence[Axis]) -> list[dict[str, AxisValue]]:
    """A problem for each row, in the file's order. Columns that are not axes are passed over."""
    text, wanted = read_plain_or_gzip(path), {key(axis.name) for axis in axes}

    def is_header(titles: Sequence[str]) -> bool:
        return bool(wanted & set(titles))

    sheets = find_sheets(text, str(path), is_header)
    if not sheets:
        # A single column has no delimiter to be known by.
        sheets = find_sheets("".join(f"{line}\t\n" for line in text.splitlines()), str(path), is_header)
    if not sheets:
        raise AutotuneError(f"{path}: no header names the table's axes ({', '.join(a.name for a in axes)}).")

    problems = []
    for sheet in sheets:
        titles = {key(title): title for title in sheet.rows} | {title: title for title in sheet.rows}
        columns = []
        for axis in axes:
            if (title := titles.get(axis.name, titles.get(key(axis.name)))) is None:
                raise AutotuneError(f"{path}: it needs a column {axis.name}. It has {', '.join(sheet.rows)}.")
            cells = sheet.rows[title].tolist()
            if "" in cells:
                raise AutotuneError(f"{sheet.place(title, '')}: it is empty. Fill it in or delete the row.")
            numbers = None if axis.kind == "category" or not cells else sizes(sheet, title)
            values = []
            for cell, given in zip(cells, cells if numbers is None else numbers.tolist(), strict=True):
                try:
                    values.append(axis_value(axis.name, axis.kind, given))
                except AutotuneError as error:
                    raise AutotuneError(f"{sheet.place(title, cell)}: {error}") from error
            columns.append(values)
        problems += [
            dict(zip((axis.name for axis in axes), row, strict=True)) for row in zip(*columns, strict=True)
        ]
    return problems
