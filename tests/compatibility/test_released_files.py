"""Spaces, stores and tables that the first release made still open, resume and dispatch."""

import itertools
import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import autotune
from autotune.expr import evaluate, fold
from autotune.results.merging import difference
from autotune.runners import open_runner
from autotune.runtime import Dispatcher
from autotune.runtime.planning import Planner
from autotune.shipped import MODELS
from autotune.space.loading import load_space
from tests.compatibility.record_release import FIXTURES, SWEEPS
from tests.twin import plans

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


def test_the_released_h100_table_gets_a_plan_for_each_choice_though_hopper_now_tunes_other_variants():
    # The fixture is models/qmatmul/sm_90.json of the release.
    table, target = autotune.load_table(FIXTURES / "qmatmul-sm_90.json"), plans.target_of("sm_90", 132)
    info = SimpleNamespace(target=target, versions={})
    planner, lookup = (
        Planner(table, load_space("qmatmul"), plans.family("qmatmul"), info),
        autotune.Lookup(table),
    )
    kinds = set()
    for m, k, n in itertools.product((512, 4096, 14336), (2048, 8192), (1, 4, 16, 48, 128, 2048)):
        call = planner.describe([((m, k // 32 * 18), "uint8"), ((n, k), "float32")], {"type": "q4_0"})
        assert planner.choose(call.problem) == lookup("q4_0", m, k, n)
        assert planner.plan(call, None).steps
        kinds.add(planner.choose(call.problem).partition("_")[0])
    assert {"matvec", "mma", "blas"} <= kinds


def test_the_shipped_h100_table_runs_each_released_variant_by_name_wherever_the_released_table_did():
    info = SimpleNamespace(target=plans.target_of("sm_90", 132), versions={})
    released = autotune.load_table(FIXTURES / "qmatmul-sm_90.json")
    shipped = autotune.load_table(MODELS / "qmatmul" / "sm_90.json")
    planner = Planner(shipped, load_space("qmatmul"), plans.family("qmatmul"), info)
    planned = set()
    for variant, n in itertools.product(released.variants, (1, 8, 40, 2048)):
        call = planner.describe([((512, 2048 // 32 * 18), "uint8"), ((n, 2048), "float32")], {"type": "q4_0"})
        if evaluate(fold(variant.requires, released.facts), call.problem):
            assert planner.plan(call, variant.name).steps
            planned.add((variant.name, n))
    assert {("blas", 40), ("matvec_r2s2", 8)} <= planned
