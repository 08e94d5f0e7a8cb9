"""The SQLite store. docs/results.md describes the format."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any, Self

from autotune.errors import AutotuneError
from autotune.expr import Version, parse
from autotune.results.model import Cell, Row, Run, Status
from autotune.table import Tool, Variant

FORMAT_VERSION = 1
SQLITE_MAGIC = b"SQLite format 3\0"
_APPLICATION_ID = int.from_bytes(b"ATUN")
_TYPES = {"int": int, "float": float, "category": str}
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, space TEXT NOT NULL, arch TEXT NOT NULL, axes TEXT NOT NULL, unit TEXT NOT NULL,
    fingerprint TEXT NOT NULL, definition TEXT NOT NULL, started TEXT NOT NULL,
    UNIQUE (space, arch, axes, unit, fingerprint));
CREATE TABLE variants (
    id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs, name TEXT NOT NULL,
    source_hash TEXT NOT NULL, requires TEXT, params TEXT NOT NULL, returns TEXT NOT NULL, position INTEGER,
    UNIQUE (run, name, source_hash));
CREATE TABLE problems (
    id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs, axis_values TEXT NOT NULL,
    weight REAL NOT NULL, UNIQUE (run, axis_values));
CREATE TABLE cells (
    problem INTEGER NOT NULL REFERENCES problems, variant INTEGER NOT NULL REFERENCES variants,
    status TEXT NOT NULL, detail TEXT NOT NULL, flags TEXT NOT NULL, times TEXT NOT NULL,
    PRIMARY KEY (problem, variant)) WITHOUT ROWID;
CREATE TABLE memos (
    run INTEGER NOT NULL REFERENCES runs, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (run, key));
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@dataclass(frozen=True)
class CellColumns:
    problems: list[Row]
    weights: list[float]
    # For each cell: the index of its problem, its variant, status, detail, flags and times.
    columns: tuple[list[int], list[str], list[str], list[str], list[str], list[list[float]]]


class Store:
    """Runs and their cells. Each write is one transaction, so a killed process leaves whole cells."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        if not create and not path.exists():
            raise AutotuneError(f"{path}: no such file.")
        with self._reporting():
            if create:
                path.parent.mkdir(parents=True, exist_ok=True)
            # Not read-only even for reading: after a kill, SQLite must be able to roll its journal back.
            self._db = sqlite3.connect(path, timeout=30)
            try:
                self._check_format(create)
            except BaseException:
                self._db.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make every write inside it one step."""
        if self._db.in_transaction:
            yield
            return
        with self._reporting(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def open_run(self, run: Run) -> int:
        """The id of the run with this space, arch, axes and fingerprint, which is added if it is new.

        `run.variants` become its current variants. Cells of other variants, or of earlier sources, stay in
        the store and return if their variant does.
        """
        axes, fingerprint = json.dumps(dict(run.axes)), json.dumps(dict(run.fingerprint), sort_keys=True)
        now = datetime.now(UTC).isoformat(timespec="seconds")
        with self.transaction():
            [(run_id,)] = self._db.execute(
                "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) "
                "ON CONFLICT DO UPDATE SET definition = excluded.definition RETURNING id",
                (run.space, run.arch, axes, run.unit, fingerprint, _encode_definition(run), now),
            ).fetchall()
            self._db.execute("UPDATE variants SET position = NULL WHERE run = ?", (run_id,))
            for position, each in enumerate(run.variants):
                requires, params = each.requires and each.requires.text, json.dumps(dict(each.params))
                self._db.execute(
                    "INSERT INTO variants VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
                    "requires = excluded.requires, params = excluded.params, returns = excluded.returns, "
                    "position = excluded.position",
                    (run_id, each.name, each.source_hash, requires, params, each.returns, position),
                )
        return int(run_id)

    def add(self, run_id: int, cells: Iterable[Cell]) -> None:
        """Record cells. Times join those the cell already has; a failure replaces them."""
        with self.transaction():
            variants = dict(
                self._db.execute(
                    "SELECT name, id FROM variants WHERE run = ? AND position IS NOT NULL", (run_id,)
                )
            )
            for cell in cells:
                [(problem,)] = self._db.execute(
                    "INSERT INTO problems VALUES (NULL, ?, ?, ?) "
                    "ON CONFLICT DO UPDATE SET weight = excluded.weight RETURNING id",
                    (run_id, json.dumps(cell.problem), cell.weight),
                ).fetchall()
                key = (problem, variants[cell.variant])
                earlier = self._db.execute(
                    "SELECT times, flags FROM cells WHERE problem = ? AND variant = ?", key
                ).fetchone()
                times, flags = list(cell.times), list(cell.flags)
                if earlier and cell.status == Status.OK:
                    times, flags = json.loads(earlier[0]) + times, earlier[1].split() + flags
                self._db.execute(
                    "INSERT OR REPLACE INTO cells VALUES (?, ?, ?, ?, ?, ?)",
                    (*key, cell.status.value, cell.detail, " ".join(sorted(set(flags))), json.dumps(times)),
                )

    def set_weights(self, run_id: int, weights: Mapping[Row, float]) -> None:
        """Change the weights of problems that are already recorded."""
        with self.transaction():
            self._db.executemany(
                "UPDATE problems SET weight = ? WHERE run = ? AND axis_values = ?",
                [(weight, run_id, json.dumps(problem)) for problem, weight in weights.items()],
            )

    def runs(self) -> dict[int, Run]:
        """Every run by id, oldest first, with its current variants."""
        with self._decoding():
            rows = self._db.execute(
                "SELECT id, space, arch, axes, unit, fingerprint, definition FROM runs ORDER BY id"
            ).fetchall()
            return {
                run_id: _decode_definition(
                    Run(space, arch, json.loads(axes), self._variants(run_id), unit), definition, fingerprint
                )
                for run_id, space, arch, axes, unit, fingerprint, definition in rows
            }

    def started(self, run_id: int) -> str:
        """When the run was first opened, in ISO form and UTC."""
        with self._decoding():
            return str(self._db.execute("SELECT started FROM runs WHERE id = ?", (run_id,)).fetchone()[0])

    def cells(self, run_id: int) -> list[Cell]:
        """The cells of the run's current variants."""
        found = self.cell_columns(run_id)
        return [
            Cell(
                found.problems[at],
                name,
                tuple(times),
                Status(status),
                detail,
                tuple(flags.split()),
                found.weights[at],
            )
            for at, name, status, detail, flags, times in zip(*found.columns, strict=True)
        ]

    def cell_columns(self, run_id: int) -> CellColumns:
        """The same cells, for readers of millions of samples."""
        with self._decoding():
            [(axes,)] = self._db.execute("SELECT axes FROM runs WHERE id = ?", (run_id,)).fetchall()
            types = [_TYPES[kind] for kind in json.loads(axes).values()]
            # Cells come first, so that a sweep which is still writing cannot add one whose problem is unread.
            rows = self._db.execute(
                "SELECT problem, name, status, detail, flags, times FROM cells "
                "JOIN variants ON variants.id = cells.variant "
                "WHERE run = ? AND position IS NOT NULL ORDER BY problem, position",
                (run_id,),
            ).fetchall()
            known = self._db.execute(
                "SELECT id, axis_values, weight FROM problems WHERE run = ?", (run_id,)
            ).fetchall()
            ids, names, statuses, details, flags, texts = ([row[at] for row in rows] for at in range(6))
            times = json.loads(f"[{','.join(texts)}]")
            if len(times) != len(rows) or not set(map(type, chain.from_iterable(times))) <= {int, float}:
                raise ValueError("times must be lists of numbers")
            if not set(statuses) <= set(Status):
                raise ValueError("unknown status")
            places = {row[0]: at for at, row in enumerate(known)}
            return CellColumns(
                [
                    tuple(to(each) for to, each in zip(types, json.loads(row[1]), strict=True))
                    for row in known
                ],
                [row[2] for row in known],
                ([places[each] for each in ids], names, statuses, details, flags, times),
            )

    def memos(self, run_id: int) -> dict[str, Any]:
        """What searches and importers have noted about the run, oldest first."""
        with self._decoding():
            rows = self._db.execute("SELECT key, value FROM memos WHERE run = ? ORDER BY rowid", (run_id,))
            return {key: json.loads(value) for key, value in rows}

    def remember(self, run_id: int, key: str, value: Any) -> None:
        with self.transaction():
            self._db.execute(
                "INSERT OR REPLACE INTO memos VALUES (?, ?, ?)", (run_id, key, json.dumps(value))
            )

    def _variants(self, run_id: int) -> tuple[Variant, ...]:
        return tuple(
            Variant(name, requires and parse(requires), None, source_hash, json.loads(params), returns)
            for name, requires, source_hash, params, returns in self._db.execute(
                "SELECT name, requires, source_hash, params, returns FROM variants "
                "WHERE run = ? AND position IS NOT NULL ORDER BY position",
                (run_id,),
            )
        )

    def _check_format(self, create: bool) -> None:
        application, version, pages = (
            self._db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "page_count")
        )
        if pages == 0 and create:
            self._db.executescript(_SCHEMA)
        elif application != _APPLICATION_ID:
            raise AutotuneError(f"{self.path}: not a results store. `sweep` and `import` write one.")
        elif version > FORMAT_VERSION:
            raise AutotuneError(
                f"{self.path}: the store has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade dispatch-autotune."
            )

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            with self._reporting():
                yield
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise AutotuneError(f"{self.path}: the store is damaged ({error!r}).") from error

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise AutotuneError(f"{self.path}: {error.strerror}.") from error
        except sqlite3.OperationalError as error:
            if str(error).startswith("no such"):
                raise AutotuneError(f"{self.path}: the store is damaged ({error}).") from error
            raise AutotuneError(
                f"{self.path}: {error}. Check the path, its permissions and the free space."
            ) from error
        except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
            raise AutotuneError(f"{self.path}: damaged, or not a results store ({error}).") from error


def _encode_definition(run: Run) -> str:
    return json.dumps(
        {
            "features": {name: expr.text for name, expr in run.features.items()},
            "incumbent": run.incumbent and run.incumbent.text,
            "group_by": run.group_by,
            "facts": dict(run.facts),
            "toolchain": {
                name: {**vars(tool), "version": tool.version and str(tool.version)}
                for name, tool in run.toolchain.items()
            },
            "notes": run.notes,
        }
    )


def _decode_definition(run: Run, definition: str, fingerprint: str) -> Run:
    data = json.loads(definition)
    return replace(
        run,
        features={name: parse(text) for name, text in data["features"].items()},
        incumbent=data["incumbent"] and parse(data["incumbent"]),
        group_by=tuple(data["group_by"]),
        facts={name: tuple(each) if isinstance(each, list) else each for name, each in data["facts"].items()},
        toolchain={
            name: Tool(
                each["version"] and Version.parse(each["version"]), tuple(each["macros"]), each["header"]
            )
            for name, each in data["toolchain"].items()
        },
        fingerprint=json.loads(fingerprint),
        notes=tuple(data["notes"]),
    )
