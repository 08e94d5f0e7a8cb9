"""Rewriting a results store, so that the copy holds its runs and nothing else."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from autotune.contribution.anonymising import Anonymiser
from autotune.errors import AutotuneError
from autotune.results.store import Store


def rewritten(path: Path, anonymiser: Anonymiser | None = None) -> bytes:
    """Return a new store with the same runs and cells.

    It has no free pages, in which SQLite keeps deleted text, and no memos, which may name the host.
    """
    copy = path.with_suffix(".copy")
    with Store(copy, create=True) as new:
        # Format 1 lacks some of the tables.
        if not _schema(path) <= _schema(copy):
            raise AutotuneError("its tables are not those of a results store of this release.")
        with Store(path) as old, new.transaction():
            for old_id, run in old.runs().items():
                cells = old.cells(old_id)
                if anonymiser:
                    fingerprint, notes = (
                        anonymiser.fingerprint(run.fingerprint),
                        map(anonymiser.text, run.notes),
                    )
                    run = replace(run, fingerprint=fingerprint, notes=tuple(notes))
                    cells = [replace(e, detail=anonymiser.text(e.detail)) if e.detail else e for e in cells]
                new.add(new.open_run(run), cells)
    return copy.read_bytes()


def _schema(path: Path) -> set[tuple[str, ...]]:
    """Return the definitions in a database. A stranger's views or triggers would run when it is read."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            return set(database.execute("SELECT type, name, sql FROM sqlite_master"))
    except sqlite3.Error as error:
        raise AutotuneError(f"not a results store ({error}).") from error
