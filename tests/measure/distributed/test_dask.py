"""Sweeps on a real Dask cluster."""

import importlib
import json
import re
import shlex
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import dask
import psutil
import pytest

from autotune.measure.distributed import dask as dask_cluster
from tests.measure.distributed.local_cluster import LOOPBACK, SCHEDULER_OPTIONS, Cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("dask"))) as started:
        yield started


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def sweep_of(bench, cluster):
    return ["sweep", bench.space, "--scheduler", cluster.address, "--device", "cpu", "--out", bench.store]


def children(cluster):
    live = [psutil.Process(each.pid) for each in cluster.workers if each.poll() is None]
    return [child for each in live for child in each.children()]


def test_a_worker_killed_in_mid_sweep_leaves_every_cell_exactly_once(cli, cluster, bench):
    cluster.grow_to(3)
    # The second run on problem 17 kills its worker, so that samples are lost with it.
    kill = 'if [ $1 = 17 ] && grep -q "^17 " runs && mkdir killed; then kill -9 $WORKER; sleep 60; fi'
    bench.write(40, f"sleep 0.01; {kill}")
    done = cli(*sweep_of(bench, cluster))

    assert done.status == 0, done.err
    assert bench.cells() == bench.once(range(1, 41))
    [killed] = [f"{each.pid}cpu" for each in cluster.workers if each.poll() == -9]
    runs = bench.runs()
    assert runs[17][0] == killed != runs[17][-1]
    assert all(len(set(each[-5:])) == 1 and len(each) <= 10 for each in runs.values())
    assert len({who for each in runs.values() for who in each}) == 3
    assert "was lost" in done.err and "80 cells" in done.out
    until(lambda: not children(cluster))


def test_a_problem_that_kills_dask_workers_costs_two_of_them_and_only_its_own_cells(cli, cluster, bench):
    cluster.grow_to(3)
    bench.write(12, "if [ $1 = 7 ]; then kill -9 $WORKER; sleep 60; fi")
    done = cli(*sweep_of(bench, cluster))

    assert done.status == 0, done.err
    assert [each.poll() for each in cluster.workers].count(-9) == 2
    crashed = Counter((7, name, "crashed", "[]") for name in "ab")
    assert bench.cells() == bench.once({*range(1, 13)} - {7}) + crashed


def test_a_budgeted_tune_keeps_its_workers_until_the_threshold_is_confirmed(cli, cluster, bench):
    cluster.grow_to(2)
    bench.write(12, "if [ $1 -gt 8 -a $2 = 10 ]; then set -- $1 40 $3; fi")
    where = ["--scheduler", cluster.address, "--device", "cpu", "--out", bench.folder / "out"]
    done = cli("tune", bench.space, *where, "--budget", "1h", "--json")

    assert done.status == 0, done.err
    sides = json.loads(done.out)["confirmation"]["sides"]
    assert [(e["problem"]["n"], e["fastest"], e["holds"]) for e in sides] == [(8, "a", True), (9, "b", True)]
    until(lambda: not children(cluster))


def test_a_killed_coordinator_frees_the_workers_and_the_sweep_resumes(cli, cluster, bench):
    cluster.grow_to(2)
    bench.write(12, "if [ $1 -gt 6 -a ! -e go ]; then sleep 0.5; fi")
    command = [sys.executable, "-m", "autotune", *map(str, sweep_of(bench, cluster))]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as coordinator:
        until(lambda: bench.runs().keys() & range(8, 13))
        coordinator.kill()
    until(lambda: not children(cluster))
    kept, before = {cell[0] for cell in bench.cells()}, bench.runs()
    assert 0 < len(kept) < 12

    (bench.folder / "go").touch()
    assert cli(*sweep_of(bench, cluster)).status == 0
    assert bench.cells() == bench.once(range(1, 13))
    assert all(bench.runs()[problem] == before[problem] for problem in kept)


def test_workers_of_another_version_are_named(cli, cluster, bench, monkeypatch):
    cluster.grow_to(2)
    bench.write(1)
    monkeypatch.setattr(dask_cluster, "VERSION", "99.0")
    done = cli(*sweep_of(bench, cluster))
    assert done.status == 2 and not bench.store.exists()
    assert re.search(rf"tcp://{LOOPBACK}:\d+ .*it has dispatch-autotune [\d.]+, and this .* 99.0", done.err)


def test_an_address_without_a_scheduler_is_named(cli, bench, monkeypatch):
    monkeypatch.setattr(dask_cluster, "_CONNECT_S", 0.2)
    with socket.socket() as deaf:
        deaf.bind((LOOPBACK, 0))
        address = f"tcp://{LOOPBACK}:{deaf.getsockname()[1]}"
        done = cli("sweep", bench.write(1), "--scheduler", address, "--out", bench.store)
    assert done.status == 2 and f"--scheduler {address}: no Dask scheduler answers" in done.err


def test_without_dask_the_extra_is_named(cli, bench, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    done = cli("sweep", bench.write(1), "--scheduler", "nowhere", "--out", bench.store)
    assert done.status == 2 and "dispatch-autotune[cluster]" in done.err


def test_the_manuals_slurm_job_has_one_gpu_and_one_worker():
    manual = (Path(__file__).parents[3] / "docs" / "fleet.md").read_text()
    code, names = re.search(r"```python\n(from dask_jobqueue .*?)```", manual, re.DOTALL)[1], {}
    # Importing it sets its defaults, which the end of the block below would otherwise undo.
    importlib.import_module("dask_jobqueue")
    with dask.config.set({"jobqueue.slurm.scheduler-options": SCHEDULER_OPTIONS}):
        exec(code, names)
    with names["cluster"] as slurm:
        *head, worker = slurm.job_script().strip().splitlines()
        words = shlex.split(worker)
        assert slurm.scheduler_address in words
    assert {"#SBATCH --gpus=1", "#SBATCH -n 1", "#SBATCH --cpus-per-task=8"} <= set(head)
    assert "distributed.cli.dask_worker" in words
    assert "--nworkers" not in words or words[words.index("--nworkers") + 1] == "1"
