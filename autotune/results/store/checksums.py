"""A checksum for each table of a store: the sum of the CRC-32 of its rows.

A sum does not depend on the order of the rows, and a write updates it without reading the other rows.
"""

import sqlite3
import zlib

# The columns of each table, as text. SQLite's versions print a float differently, so Python prints it.
_COLUMNS = {
    "runs": ("@id", "@space", "@arch", "@axes", "@unit", "@fingerprint", "@definition", "@started"),
    "variants": (
        *("@id", "@run", "@name", "@source_hash"),
        *("quote(@requires)", "@params", "@returns", "quote(@position)"),
    ),
    "problems": ("@id", "@run", "@axis_values", "repr(@weight)"),
    "cells": ("@problem", "@variant", "@status", "@detail", "@flags", "@times"),
    "clocks": ("@problem", "@variant", "@mhz"),
    "memos": ("@run", "@key", "@value"),
}


def register(db: sqlite3.Connection) -> None:
    """Prepare a connection for the other functions here."""
    db.create_function("crc32", 1, zlib.crc32, deterministic=True)
    db.create_function("repr", 1, repr, deterministic=True)
    # Without this, a row that INSERT OR REPLACE deletes would fire no trigger.
    db.execute("PRAGMA recursive_triggers = ON")
    db.execute("PRAGMA temp_store = MEMORY")


def computed(db: sqlite3.Connection) -> dict[str, int]:
    """Return the checksum of each table, from its rows."""
    sums = {}
    for table in _COLUMNS:
        # No UTF-8 text holds the byte 0xff. Fetching the rows one by one would take several times as long.
        [(rows,)] = db.execute(f"SELECT CAST(group_concat({_row(table)}, x'ff') AS BLOB) FROM {table}")
        sums[table] = sum(map(zlib.crc32, (rows or b"").split(b"\xff")))
    return sums


def mismatch(db: sqlite3.Connection) -> str | None:
    """Return the name of a table whose rows do not give its stored checksum."""
    stored = dict(db.execute("SELECT name, total FROM checksums"))
    return next((table for table, total in computed(db).items() if stored.get(table) != total), None)


def maintain(db: sqlite3.Connection) -> None:
    """Make every write of this connection update the checksums. The triggers are not stored in the file."""
    if db.execute("SELECT 1 FROM sqlite_temp_master").fetchone():
        return
    for table in _COLUMNS:
        new, old = (f"crc32(CAST({_row(table, each)} AS BLOB))" for each in ("NEW.", "OLD."))
        for event, change in (("INSERT", f"+ {new}"), ("UPDATE", f"+ {new} - {old}"), ("DELETE", f"- {old}")):
            db.execute(
                f"CREATE TEMP TRIGGER {event}_{table} AFTER {event} ON main.{table} BEGIN "
                f"UPDATE checksums SET total = total {change} WHERE name = '{table}'; END"
            )


def _row(table: str, prefix: str = "") -> str:
    return " || '|' || ".join(_COLUMNS[table]).replace("@", prefix)
