"""Tables as programs and spreadsheets write them, read into columns of text."""

import csv
import gzip
import io
import keyword
import logging
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from autotune.errors import AutotuneError
from autotune.files import read_text, starts_with

log = logging.getLogger(__name__)

# Takes the keys of a line's cells, and tells whether that line is the header.
HeaderTest = Callable[[Sequence[str]], bool]
_SUMMARIES = ("total", "sum", "mean", "average", "geomean")
# How far down a header is looked for.
_TITLE_LINES = 200


@dataclass(frozen=True, eq=False)
class Sheet:
    """The rows under a header. Every column is categorical text, and the index is the line in the file."""

    source: str
    # The columns are named by their titles, as written.
    rows: pd.DataFrame
    delimiter: str

    @property
    def titles(self) -> dict[str, str]:
        """The title of each column, by its key."""
        return {key(title): title for title in self.rows}

    def place(self, column: str, value: str) -> str:
        """Return the file, line and column where `value` first occurs, for a message."""
        return f"{self.source}: line {(self.rows[column] == value).idxmax()}, column {column}"


def read_plain_or_gzip(path: Path) -> str:
    """Return the text of a UTF-8 file that may be compressed."""
    if not starts_with(path, b"\x1f\x8b"):
        if (text := read_text(path)).strip():
            return text
        raise AutotuneError(f"{path}: it is empty.")
    try:
        with gzip.open(path, "rt", encoding="utf-8-sig") as file:
            return file.read()
    except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
        raise AutotuneError(f"{path}: not a whole gzip file of UTF-8 text ({error}).") from error


def without_colours(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text).replace("\r\n", "\n")


def as_name(title: str) -> str:
    """Return a title as a name that expressions can read: `Time (µs)` gives `Time_us`."""
    plain = unicodedata.normalize("NFKD", title).replace("μ", "u").replace("Μ", "U")  # noqa: RUF001
    plain = "".join(each for each in plain if not unicodedata.combining(each))
    name = plain if re.fullmatch(r"\w+", plain, re.ASCII) else re.sub(r"[^A-Za-z0-9]+", "_", plain).strip("_")
    if not name or name[0].isdigit():
        name = f"x{name}"
    return f"{name}_" if keyword.iskeyword(name) else name


@lru_cache(maxsize=1 << 14)
def key(title: str) -> str:
    """Return the form in which titles are compared."""
    return as_name(title).lower()


def recode(column: pd.Series, change: Callable[[str], Any]) -> pd.Series:
    """Return a categorical column with `change` applied once to each distinct value."""
    codes, values = pd.factorize(np.array([change(each) for each in column.cat.categories.tolist()], object))
    return pd.Series(
        pd.Categorical.from_codes(codes[column.cat.codes], pd.Index(values, dtype=object)), index=column.index
    )


def find_sheets(text: str, source: str, is_header: HeaderTest) -> list[Sheet]:
    """Return the Markdown tables, or else the one delimited table, whose header passes the test."""
    if sheets := _markdown(text, source, is_header):
        return sheets
    header = _delimited_header(text, is_header)
    return [_delimited(text, source, *header)] if header else []


def has_header(text: str, is_header: HeaderTest) -> bool:
    """Tell whether `find_sheets` would find a table, without reading its rows."""
    in_markdown = (is_header(list(map(key, cells))) for _, _, cells in _markdown_lines(text))
    return bool(_delimited_header(text, is_header)) or any(in_markdown)


def _delimited_header(text: str, is_header: HeaderTest) -> tuple[int, str] | None:
    """Return the number of lines above the header, and its delimiter."""
    for number, line in enumerate(text.split("\n", _TITLE_LINES)[:_TITLE_LINES]):
        for delimiter in ",;\t|":
            with suppress(csv.Error):
                titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                if len(titles) > 1 and is_header([key(each.strip()) for each in titles]):
                    return number, delimiter
    return None


def _delimited(text: str, source: str, skipped: int, delimiter: str) -> Sheet:
    body = text.split("\n", skipped)[-1]
    if "```" in body:
        # The end of a code block that the table was pasted from.
        body = re.sub(r"^```[ \t]*$", "", body, flags=re.MULTILINE)
    if "\0" in body:
        line = skipped + body.count("\n", 0, body.index("\0")) + 1
        raise AutotuneError(f"{source}: line {line} holds a NUL byte. The file is damaged.")
    try:
        as_text = {"dtype": "category", "na_filter": False, "skip_blank_lines": False, "low_memory": False}
        grid = pd.read_csv(
            io.BytesIO(body.encode()), sep=delimiter, header=None, skipinitialspace=True, **as_text
        )
    except pd.errors.ParserError as error:
        if ragged := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
            raise AutotuneError(
                f"{source}: line {int(ragged[2]) + skipped} has {ragged[3]} fields and the header has "
                f"{ragged[1]}. Put quotes around a value that holds {delimiter!r}."
            ) from error
        raise AutotuneError(f"{source}: a quote is never closed. Is the file cut short?") from error
    grid.index += skipped + 1
    return _sheet(grid, source, delimiter)


def _markdown_lines(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """Yield the number, text and cells of each line with a bar, if the text has a Markdown table."""
    if "|" in text and re.search(r"--:? *\||\| *:?--", text):
        for number, line in enumerate(text.split("\n"), 1):
            if "|" in line:
                cells = re.split(r"(?<!\\)\|", line.strip().lstrip("> ").removeprefix("|").removesuffix("|"))
                yield number, line, [each.strip().strip("*`").replace("\\|", "|") for each in cells]


def _markdown(text: str, source: str, is_header: HeaderTest) -> list[Sheet]:
    tables: list[dict[int, list[str]]] = []
    width = 0
    for number, line, cells in _markdown_lines(text):
        # A backend's log may interrupt a table, so only another table's header ends one.
        if line.count("|") < min(width - 1, 2):
            continue
        if is_header([key(each) for each in cells]):
            tables.append({number: cells})
            width = len(cells)
        elif all(re.fullmatch(r":?-+:?", each) for each in cells):
            if width and number - 1 in tables[-1] and len(tables[-1]) > 1:
                del tables[-1][number - 1]
                width = 0
        elif width:
            tables[-1][number] = cells
    for table in tables:
        header = next(iter(table.values()))
        for number in (number for number, cells in table.items() if len(cells) != len(header)):
            counts = f"has {len(table[number])} cells and its header has {len(header)}"
            raise AutotuneError(f"{source}: line {number} {counts}. Mend or delete that line.")
    grids = [pd.DataFrame(list(table.values()), index=list(table), dtype="category") for table in tables]
    return [_sheet(grid, source, "|") for grid in grids]


def _is_summary(first_column: pd.Series) -> bool:
    """Tell whether the last row is a spreadsheet's total. A `sum` that other rows share is data."""
    last = first_column.iloc[-1]
    return key(last) in _SUMMARIES and (first_column == last).sum() == 1


def _sheet(grid: pd.DataFrame, source: str, delimiter: str) -> Sheet:
    """Trim the cells, and drop blank rows, blank columns and repeats of the header."""
    grid = pd.DataFrame({at: recode(grid[at], lambda cell: cell.strip().strip("\ufeff")) for at in grid})
    header = grid.iloc[0]
    blank = np.logical_and.reduce([grid[at] == "" for at in grid])
    repeated = np.logical_and.reduce([grid[at] == header[at] for at in grid])
    rows = grid[~(blank | repeated)]
    while len(rows) > 2 and key(header[0]) != "variant" and _is_summary(rows[0]):
        line, name = rows.index[-1], rows[0].iloc[-1]
        log.warning("%s: line %d (%s) is not a measurement, and is left out.", source, line, name)
        rows = rows[:-1]
    columns: dict[str, pd.Series] = {}
    for at, title in enumerate(header):
        if title in columns:
            raise AutotuneError(f"{source}: two columns are called {title!r}. Rename or delete one.")
        if title or (rows[at] != "").any():
            columns[title or f"column_{at + 1}"] = rows[at].cat.remove_unused_categories()
    return Sheet(source, pd.DataFrame(columns), delimiter)
