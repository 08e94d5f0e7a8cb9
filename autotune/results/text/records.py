"""Rows that a program printed as JSON or SQL, or that were piped into SQLite."""

import csv
import json
import logging
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from autotune.errors import AutotuneError
from autotune.results.text.sheets import Sheet

log = logging.getLogger(__name__)

_INSERT = re.compile(r"INSERT\s+INTO\s+\w+\s*\(([^)]*)\)\s*VALUES\s*\((.*)\)\s*;?\s*", re.IGNORECASE)


def json_sheets(text: str, source: str, field: str) -> list[Sheet]:
    """Return the objects that have `field`, at any depth, in JSON or JSON lines. Log lines are skipped."""
    decoder, opening = json.JSONDecoder(strict=False), re.compile(r'\{\s*"')
    records: list[tuple[int, Mapping[str, Any]]] = []
    position, line = 0, 1
    while found := opening.search(text, position):
        line += text.count("\n", position, found.start())
        try:
            record, position = decoder.raw_decode(text, found.start())
        except (ValueError, RecursionError) as error:
            if position == 0 or opening.search(text, found.end()):
                raise AutotuneError(
                    f"{source}: the JSON object at line {line} is broken. Mend or delete it."
                ) from error
            log.warning("%s: the last object, at line %d, is incomplete and is left out.", source, line)
            break
        records += [(line, each) for each in _having(field, record)]
        line += text.count("\n", found.start(), position)
    return _sheets(records, source)


def _having(field: str, value: Any) -> Iterator[Mapping[str, Any]]:
    """Yield the objects that have the field. Of one inside another, the larger is the record."""
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    inner = [each for child in children for each in _having(field, child)]
    is_record = isinstance(value, dict) and field in value
    yield from [value] if is_record and all(len(each) < len(value) for each in inner) else inner


def sql_sheets(text: str, source: str) -> list[Sheet]:
    """Return the rows of INSERT statements, which are read and never run."""
    records = []
    for line, statement in enumerate(text.split("\n"), 1):
        if start := re.search(r"\bINSERT\s+INTO\b", statement, re.IGNORECASE):
            match = _INSERT.fullmatch(statement, start.start())
            names = [each.strip() for each in match[1].split(",")] if match else []
            values = next(csv.reader([match[2]], quotechar="'", skipinitialspace=True), []) if match else []
            if not names or len(names) != len(values):
                raise AutotuneError(f"{source}: the INSERT at line {line} is incomplete. Mend or delete it.")
            records.append((line, dict(zip(names, values, strict=True))))
    return _sheets(records, source)


def sqlite_sheets(path: Path, tables: Iterable[str]) -> list[Sheet]:
    """Return those of the tables that the database has. Row numbers take the place of line numbers."""
    records: list[tuple[int, Mapping[str, Any]]] = []
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as db:
            db.row_factory = sqlite3.Row
            present = {row[0] for row in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
            if {"runs", "cells"} <= present:
                raise AutotuneError(f"{path}: this is a results store already. `fit` reads it as it is.")
            for name in filter(present.__contains__, tables):
                records += enumerate(map(dict, db.execute(f"SELECT * FROM {name}")), 1)
    except sqlite3.Error as error:
        raise AutotuneError(f"{path}: cannot read the database: {error}.") from error
    return _sheets(records, str(path))


def _sheets(records: Iterable[tuple[int, Mapping[str, Any]]], source: str) -> list[Sheet]:
    """Return a sheet for each set of fields, because releases of a program differ in them."""
    alike: dict[tuple[str, ...], list[list[Any]]] = {}
    for line, record in records:
        fields = tuple(sorted(record))
        alike.setdefault(fields, []).append([line, *(_text(record[each]) for each in fields)])
    frames = [pd.DataFrame(rows, columns=[0, *fields]).set_index(0) for fields, rows in alike.items()]
    return [Sheet(source, frame.astype("category"), ",") for frame in frames]


def _text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(str, value))
    return "" if value is None else str(int(value) if isinstance(value, bool) else value)
