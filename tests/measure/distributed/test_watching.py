"""Each runner's watch, through a real monitoring process and a pynvml that reads its answers from a file."""

import json
import math
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from autotune import load_results
from autotune.devices.locking import CardLock, DeviceBusyError
from autotune.measure import monitor
from autotune.runners import card, open_runner, with_builds
from autotune.runners.command import runner as command_runner
from autotune.runners.ggml.runner import GgmlRunner
from autotune.runners.kernel import runner as kernel_runner
from autotune.space.loading import load_space
from tests.runners.conftest import llama_cpp  # noqa: F401

ADDRESS = "0000:1a:00.0"
PYNVML = """
import json, os, pathlib, types

NVML_ERROR_NOT_FOUND, NVML_TEMPERATURE_GPU, NVML_CLOCK_SM = 6, 0, 1
class NVMLError(Exception):
    value = 3
def _state():
    state = json.loads(pathlib.Path(__file__).with_name("state.json").read_text())
    return os.abort() if state["crash"] else state
def nvmlInit(): pass
def nvmlSystemGetDriverVersion(): return "580.0"
def nvmlDeviceGetHandleByPciBusId(address): return address
def nvmlDeviceGetComputeRunningProcesses(card):
    return [types.SimpleNamespace(pid=e) for e in _state()["pids"]]
def nvmlDeviceGetGraphicsRunningProcesses(card): return []
def nvmlDeviceGetUtilizationRates(card): return types.SimpleNamespace(gpu=_state()["percent"])
def nvmlDeviceGetProcessUtilization(card, seen): raise NVMLError
"""


@pytest.fixture
def nvml(tmp_path, monkeypatch):
    (tmp_path / "pynvml.py").write_text(PYNVML)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(monitor, "_REST_LIMIT_S", 0.1)

    def report(pids, percent=100, crash=False):
        (tmp_path / "state.json").write_text(json.dumps({"pids": pids, "percent": percent, "crash": crash}))

    return report


def kernel(request, monkeypatch):
    monkeypatch.setattr(
        kernel_runner, "Card", lambda address, arch, users: card.Card(ADDRESS, "sm_90", users)
    )
    return load_space(Path(__file__).parents[3] / "examples" / "transpose" / "transpose.toml"), 1


def ggml(request, monkeypatch):
    def as_a_gpu(self, spec, identity=GgmlRunner._identity):
        self._identities[spec.name] = replace(
            identity(self, spec), on_host=False, arch="sm_90", pci_bus_id=ADDRESS
        )
        return self._identities[spec.name]

    monkeypatch.setattr(GgmlRunner, "_identity", as_a_gpu)
    monkeypatch.setattr("autotune.runners.ggml.runner.open_sensors", lambda identity: (None, {}))
    return with_builds(load_space("ggml-cpu-blas"), {"ggml": request.getfixturevalue("llama_cpp")}), 2


@pytest.mark.parametrize("kind", [kernel, ggml])
def test_a_runner_locks_its_card_and_tells_its_own_workers_from_a_stranger(kind, nvml, request, monkeypatch):
    (space, count), before = kind(request, monkeypatch), psutil.Process().children()
    with closing(open_runner(space, "cpu")) as runner:
        workers = [each.pid for each in psutil.Process().children() if each not in before]
        assert len(workers) == count
        watch = monitor.ContentionMonitor(runner.setup.usage)
        nvml(workers)
        assert watch.look(math.inf, force=True) is None
        nvml([*workers, 5_000_000])
        assert watch.look(math.inf, force=True).who == "process 5000000"
        with pytest.raises(DeviceBusyError):
            CardLock(ADDRESS)
    CardLock(ADDRESS).release()


@pytest.mark.parametrize(("crash", "flags"), [(False, "disturbed"), (True, "")])
def test_a_command_s_samples_are_flagged_and_a_crashing_library_harms_nothing(
    cli, bench, nvml, monkeypatch, crash, flags
):
    monkeypatch.setattr(command_runner, "address_of", lambda device: ADDRESS)
    monkeypatch.setattr("autotune.sweep.sweeping.PATIENCE_S", 0)
    nvml([5_000_000], crash=crash)
    done = cli("sweep", bench.write(2), "--device", "cuda:0", "--out", bench.store)
    assert done.status == 0 and bench.cells() == bench.once([1, 2])
    assert set(load_results(bench.store)[0].samples["flags"]) == {flags}
    assert ("its sensors fail" if crash else "4 cells were timed while another process") in done.err
