"""Opening and checking a store's SQLite file, and turning SQLite's errors into messages."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.files import SQLITE_MAGIC, starts_with
from autotune.results.store import checksums

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"ATUN")
# Format 1 lacks the last two tables.
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS runs (
    id INTEGER PRIMARY KEY, space TEXT NOT NULL, arch TEXT NOT NULL, axes TEXT NOT NULL, unit TEXT NOT NULL,
    fingerprint TEXT NOT NULL, definition TEXT NOT NULL, started TEXT NOT NULL,
    UNIQUE (space, arch, axes, unit, fingerprint));
CREATE TABLE IF NOT EXISTS variants (
    id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs, name TEXT NOT NULL,
    source_hash TEXT NOT NULL, requires TEXT, params TEXT NOT NULL, returns TEXT NOT NULL, position INTEGER,
    UNIQUE (run, name, source_hash));
CREATE TABLE IF NOT EXISTS problems (
    id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs, axis_values TEXT NOT NULL,
    weight REAL NOT NULL, UNIQUE (run, axis_values));
CREATE TABLE IF NOT EXISTS cells (
    problem INTEGER NOT NULL REFERENCES problems, variant INTEGER NOT NULL REFERENCES variants,
    status TEXT NOT NULL, detail TEXT NOT NULL, flags TEXT NOT NULL, times TEXT NOT NULL,
    PRIMARY KEY (problem, variant)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS memos (
    run INTEGER NOT NULL REFERENCES runs, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (run, key));
CREATE TABLE IF NOT EXISTS clocks (
    problem INTEGER NOT NULL REFERENCES problems, variant INTEGER NOT NULL REFERENCES variants,
    mhz TEXT NOT NULL, PRIMARY KEY (problem, variant)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS checksums (name TEXT PRIMARY KEY, total INTEGER NOT NULL) WITHOUT ROWID;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
"""
_NO_ROOM = "cannot write it: the disk or a quota is full, or the disk has failed. Free some space"
_READ_ONLY = "cannot write it: it or its folder is read-only. Change that, or copy it elsewhere"
# By the start of SQLite's name for an error. Any other means damage.
_MESSAGES = {
    "SQLITE_FULL": f"{_NO_ROOM}; what was finished is kept",
    "SQLITE_IOERR_READ": "cannot read it: the disk has failed",
    "SQLITE_IOERR_DELETE": _READ_ONLY,
    "SQLITE_IOERR": f"{_NO_ROOM}; what was finished is kept",
    "SQLITE_READONLY_ROLLBACK": "a killed sweep left a write to undo, and it is read-only. Copy it, with its "
    "-journal file, to a folder that you can write",
    "SQLITE_READONLY": _READ_ONLY,
    "SQLITE_CANTOPEN": "cannot open it. Check the path, and that its folder is not read-only or full",
    "SQLITE_BUSY": "another program has kept it locked. Try again when that has finished",
    "SQLITE_NOTADB": "not a results store, or a damaged one. `sweep` and `import` write one",
}


def connect(path: Path, *, create: bool) -> sqlite3.Connection:
    """Return a connection to the store, once its format, structure and checksums have been checked."""
    with reporting(path):
        if not create and not path.exists():
            raise AutotuneError(f"{path}: no such file.")
        if create:
            path.parent.mkdir(parents=True, exist_ok=True)
        # Not read-only even for reading: after a kill, SQLite must be able to roll its journal back.
        # In a sweep over several GPUs, the thread that closes a store is not the one that opened it.
        db = sqlite3.connect(path, timeout=30, check_same_thread=False)
        try:
            checksums.register(db)
            _check(db, path, create)
        except BaseException:
            db.close()
            raise
    return db


def begin_write(db: sqlite3.Connection) -> None:
    """Start a transaction that writes. An empty file, or a store of format 1, gets today's format in it."""
    db.execute("BEGIN IMMEDIATE")
    if format_version(db) < FORMAT_VERSION:
        for statement in _SCHEMA.split(";"):
            db.execute(statement)
        db.executemany("INSERT OR REPLACE INTO checksums VALUES (?, ?)", checksums.computed(db).items())
    checksums.maintain(db)


def format_version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def is_store(path: Path) -> bool:
    """Tell a results store from other files, other programs' SQLite databases among them."""
    if not starts_with(path, SQLITE_MAGIC):
        return False
    with reporting(path), path.open("rb") as file:
        return int.from_bytes(file.read(72)[68:]) == _APPLICATION_ID


def damaged(path: Path, cause: object) -> AutotuneError:
    return AutotuneError(
        f"{path}: the store is damaged ({' '.join(str(cause).split())[:120]}). Restore a copy, or measure "
        "into a new file."
    )


@contextmanager
def reporting(path: Path) -> Iterator[None]:
    """Turn the errors of SQLite and of the system into messages."""
    try:
        yield
    except OSError as error:
        raise AutotuneError(f"{path}: {error.strerror}. Check the path and its permissions.") from error
    except sqlite3.ProgrammingError:
        raise
    except (sqlite3.Error, UnicodeDecodeError) as error:
        name = getattr(error, "sqlite_errorname", "")
        if message := next((text for start, text in _MESSAGES.items() if name.startswith(start)), None):
            raise AutotuneError(f"{path}: {message}.") from error
        raise damaged(path, error) from error


def _check(db: sqlite3.Connection, path: Path, create: bool) -> None:
    application, version, pages = db.execute(
        "SELECT * FROM pragma_application_id, pragma_user_version, pragma_page_count"
    ).fetchone()
    if pages == 0 and create:
        with db:
            begin_write(db)
    elif pages == 0:
        raise AutotuneError(f"{path}: the store holds no timings yet.")
    elif application != _APPLICATION_ID:
        raise AutotuneError(f"{path}: not a results store. `sweep` and `import` write one.")
    elif version > FORMAT_VERSION:
        raise AutotuneError(
            f"{path}: the store has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade dispatch-autotune."
        )
    elif version < 1:
        raise damaged(path, "it has no format version")
    # A query passes silently over rows that a broken page or index hides.
    elif (verdict := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        raise damaged(path, verdict.rpartition("***")[2])
    elif db.execute("PRAGMA foreign_key_check").fetchone():
        raise damaged(path, "a row refers to one that is missing")
    elif version > 1:
        with db:
            # One transaction, so that a running sweep cannot write between the rows and their checksums.
            db.execute("BEGIN")
            if table := checksums.mismatch(db):
                raise damaged(path, f"its {table} do not match their checksum")
