import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from autotune import SweepOptions, sweep_space

CPU = SweepOptions(device="cpu")


def times(results):
    return {cell: tuple(group) for cell, group in results.samples.groupby(["n", "variant"]).time}


def stored_cells(store):
    if not store.exists():
        return []
    with closing(sqlite3.connect(store, timeout=30)) as db:
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'cells'").fetchall():
            return []
        return db.execute("SELECT * FROM cells").fetchall()


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start_sweep(space, store):
    command = [sys.executable, "-m", "autotune", "sweep", space, "--device", "cpu", "--out", store]
    # A shell that runs the tests in the background leaves SIGINT ignored.
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed)


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_an_interrupted_sweep_keeps_its_finished_cells_and_resumes(make_space, tmp_path, sent, status):
    space, store = make_space(["slow", "good"], sizes=range(1, 21)), tmp_path / "r.sqlite"
    process = start_sweep(space, store)
    eventually(lambda: len(stored_cells(store)) >= 6)
    finished = stored_cells(store)
    process.send_signal(sent)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == status
    assert len(stored_cells(store)) < 40

    assert len(times(sweep_space(space, store, CPU))) == 40
    assert set(finished) <= set(stored_cells(store))


@pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="it finds the workers through /proc")
def test_a_hung_worker_does_not_outlive_a_killed_sweep(make_space, tmp_path):
    def running(test):
        found = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            try:
                state, parent = stat.read_text().rpartition(")")[2].split()[:2]
            except OSError:
                continue
            if state != "Z" and test(int(stat.parent.name), int(parent)):
                found.append(int(stat.parent.name))
        return found

    source, marker = tmp_path / "twice.c", tmp_path / "hanging"
    source.write_text(
        source.read_text().replace("for (;;) sleep(1);", f'for (fopen("{marker}", "w");;) sleep(1);')
    )
    process = start_sweep(make_space(["hang"], timing="limit_s = 600"), tmp_path / "r.sqlite")
    eventually(marker.exists)
    workers = running(lambda _, parent: parent == process.pid)
    assert workers
    os.kill(process.pid, signal.SIGKILL)
    process.communicate()
    eventually(lambda: not running(lambda pid, _: pid in workers))


def test_only_a_changed_variant_is_timed_again_and_its_old_cells_return_with_it(make_space, tmp_path):
    space, store = make_space(["first", "second"]), tmp_path / "r.sqlite"
    original = space.read_text()
    before = times(sweep_space(space, store, CPU))
    space.write_text(original.replace('fault = "second"', 'fault = "slow"'))
    changed = times(sweep_space(space, store, CPU))
    assert changed[4000, "first"] == before[4000, "first"]
    assert min(changed[4000, "second"]) >= 20000
    space.write_text(original)
    assert times(sweep_space(space, store, CPU)) == before


def test_an_edited_header_counts_as_a_change(make_space, tmp_path):
    source, header, store = tmp_path / "twice.c", tmp_path / "factor.h", tmp_path / "r.sqlite"
    source.write_text('#include "factor.h"\n' + source.read_text().replace("2.1f", "FACTOR"))
    header.write_text("#define FACTOR 3")
    assert set(sweep_space(make_space(["wrong"]), store, CPU).samples.status) == {"wrong"}
    header.write_text("#define FACTOR 2")
    assert set(sweep_space(make_space(["wrong"]), store, CPU).samples.status) == {"ok"}


def test_another_timing_mode_starts_a_new_run_and_deletes_nothing(make_space, tmp_path, caplog):
    store = tmp_path / "r.sqlite"
    cold = times(sweep_space(make_space(["good"]), store, CPU))
    warm = sweep_space(make_space(["good"], timing='weights = "warm"'), store, CPU)
    assert "timing was cold weights" in caplog.text
    assert warm.run.fingerprint["timing"].startswith("warm")
    assert times(sweep_space(make_space(["good"]), store, CPU)) == cold


def test_the_cache_spares_the_compiler_and_a_damaged_entry_is_rebuilt(make_space, tmp_path, monkeypatch):
    wrapper, calls, cache = tmp_path / "cc", tmp_path / "calls", tmp_path / "cache"
    wrapper.write_text(f'#!/bin/sh\n[ "$1" = --version ] || echo >> "{calls}"\ncc "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("CC", str(wrapper))
    monkeypatch.setenv("AUTOTUNE_CACHE", str(cache))
    space = make_space(["good"])
    for name in "ab":
        sweep_space(space, tmp_path / f"{name}.sqlite", CPU)
    # The variant, and the kernels that check it.
    assert calls.read_text() == "\n" * 2
    for entry in cache.iterdir():
        entry.write_bytes(entry.read_bytes()[:-100])
    assert set(sweep_space(space, tmp_path / "c.sqlite", CPU).samples.status) == {"ok"}
    assert calls.read_text() == "\n" * 4
