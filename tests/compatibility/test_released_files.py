"""Spaces, stores and tables that the first release made still open, resume and dispatch."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import autotune
from autotune.results.merging import difference
from autotune.runners import open_runner
from autotune.runtime import Dispatcher
from autotune.space.loading import load_space
from tests.compatibility.record_release import FIXTURES, SWEEPS

RECORD = json.loads((FIXTURES / "record.json").read_text())["sweeps"]


@pytest.fixture(scope="module")
def setup():
    """The arch and fingerprint of this machine's CPU."""
    with closing(open_runner(load_space(SWEEPS["transpose"][0]), "cpu")) as runner:
        return runner.setup


def times(store):
    [results] = autotune.load_results([store])
    return sorted(results.samples["time"])


@pytest.mark.parametrize("path", sorted(FIXTURES.rglob("*.toml")), ids=lambda path: path.stem)
def test_a_released_space_opens(path):
    assert load_space(path).name == path.stem


@pytest.mark.parametrize("name", SWEEPS)
def test_a_released_table_chooses_as_it_did(name):
    table = autotune.load_table(FIXTURES / f"{name}.json")
    for problem, choice in RECORD[name]["choices"]:
        assert autotune.Lookup(table)(*problem.values()) == choice


def test_a_released_table_of_a_users_family_is_not_stale():
    assert (
        autotune.check_table(FIXTURES / "transpose.json", SWEEPS["transpose"][0], device="none").stale == ()
    )


@pytest.mark.parametrize("name", SWEEPS)
def test_a_released_store_opens_whole_and_resumes_without_timing_again(cli, tmp_path, setup, name):
    table = replace(autotune.load_table(FIXTURES / f"{name}.json"), arch=setup.arch)
    # Anyone may edit a built-in kernel, after which it is right to time it again.
    if name == "qmatmul" and (stale := autotune.check_table(table, name, device="none").stale):
        pytest.skip(f"qmatmul has been edited since the release, and not carried: {stale[0]}")
    store = shutil.copy(FIXTURES / f"{name}.sqlite", tmp_path / "r.sqlite")
    # A sweep resumes only its own machine's run, so the copy is labelled as measured here.
    with closing(sqlite3.connect(store)) as db, db:
        [(recorded,)] = db.execute("SELECT fingerprint FROM runs")
        here = {key: setup.fingerprint[key] for key in json.loads(recorded).keys() & setup.fingerprint.keys()}
        fingerprint = json.dumps(json.loads(recorded) | here, sort_keys=True)
        db.execute("UPDATE runs SET arch = ?, fingerprint = ?", (setup.arch, fingerprint))
    before = times(store)
    assert len(before) == RECORD[name]["samples"]
    untouched = shutil.copy(store, tmp_path / "untouched.sqlite")
    assert cli("sweep", *SWEEPS[name], "--device", "cpu", "--out", store).status == 0
    assert times(store) == before
    # The resumed store has today's hashes, and still counts as the same code as one that has the old.
    [old], [new] = (autotune.load_results([each]) for each in (untouched, store))
    assert old.run.variants[0].source_hash != new.run.variants[0].source_hash
    assert difference(old.run, new.run) == ""


def test_a_released_table_and_family_dispatch(setup):
    table = replace(autotune.load_table(FIXTURES / "transpose.json"), arch=setup.arch)
    with Dispatcher(table, space=SWEEPS["transpose"][0], device="cpu") as transpose:
        for problem, choice in RECORD["transpose"]["choices"]:
            a = np.random.default_rng(0).standard_normal((problem["rows"], problem["columns"]), np.float32)
            assert transpose.choose(**problem) == choice
            np.testing.assert_array_equal(transpose(a), a.T)
