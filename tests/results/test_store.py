import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from autotune.errors import AutotuneError
from autotune.results.loading import load_results
from autotune.results.model import Cell, Status
from autotune.results.store import Store
from tests.results.example import CELLS, RUN, write_store

FIXTURE = Path(__file__).parents[1] / "fixtures" / "store-v1.sqlite"
PROBLEM = CELLS[0].problem


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copy(FIXTURE, tmp_path / "r.sqlite"))


def test_a_store_of_format_1_opens_whole(path):
    with Store(path) as store:
        assert (store.runs(), store.cells(1), store.memos(1)) == ({1: RUN}, CELLS, {"search": {"trials": 3}})


def test_what_is_written_is_read_back(tmp_path):
    with Store(write_store(tmp_path / "new" / "r.sqlite")) as store:
        assert (store.runs(), store.cells(1)) == ({1: RUN}, CELLS)


def test_times_join_and_a_failure_replaces_them(path):
    with Store(path) as store:
        store.add(1, [Cell(PROBLEM, "vec", (11.0,)), Cell(PROBLEM, "blas", status=Status.CRASHED)])
        assert [(cell.times, cell.status) for cell in store.cells(1)[:2]] == [
            ((10.0, 10.5, 11.0), "ok"),
            ((), "crashed"),
        ]


def test_a_changed_source_hides_its_cells_until_it_returns(path):
    with Store(path) as store:
        changed = (replace(RUN.variants[0], source_hash="new"), RUN.variants[1])
        assert store.open_run(replace(RUN, variants=changed)) == 1
        assert {cell.variant for cell in store.cells(1)} == {"blas"}
        store.open_run(RUN)
        assert store.cells(1) == CELLS


def test_another_fingerprint_starts_a_run_and_deletes_nothing(path):
    with Store(path) as store:
        assert store.open_run(replace(RUN, fingerprint={"driver": "2.0"})) == 2
        assert (store.cells(1), store.cells(2)) == (CELLS, [])


def test_an_interrupted_write_leaves_nothing_behind(path):
    def cells():
        yield Cell(PROBLEM, "vec", (11.0,))
        raise KeyboardInterrupt

    with Store(path) as store:
        with pytest.raises(KeyboardInterrupt):
            store.add(1, cells())
        assert store.cells(1) == CELLS


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("PRAGMA user_version = 3", "Upgrade"),
        ("PRAGMA application_id = 0", "not a results store"),
        ("DROP TABLE cells", "damaged"),
        ("UPDATE cells SET times = '[1,'", "damaged"),
        ("UPDATE cells SET times = '[\"x\"]'", "damaged"),
        ("UPDATE cells SET status = 'odd'", "damaged"),
        ("UPDATE runs SET definition = '{}'", "damaged"),
        ("UPDATE problems SET axis_values = '[1]' WHERE id = 1", "damaged"),
        ("DELETE FROM problems", "damaged"),
        (None, "damaged"),
    ],
)
def test_a_damaged_or_newer_store_is_named_and_left_alone(path, damage, complaint):
    if damage:
        with closing(sqlite3.connect(path)) as db, db:
            db.execute(damage)
    else:
        path.write_bytes(path.read_bytes()[:3000])
    before = path.read_bytes()
    with pytest.raises(AutotuneError, match=f"r.sqlite: .*{complaint}"):
        load_results(path)
    assert path.read_bytes() == before


def test_another_kind_of_file_is_not_overwritten(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("keep me\n" * 100)
    with pytest.raises(AutotuneError, match="not a results store"):
        Store(path, create=True)
    assert path.read_text() == "keep me\n" * 100
