"""A device from another package, which joins through an entry point."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from autotune.results.loading import load_results
from autotune.shipped import KERNELS

# The host CPU under another name and arch, so that the example's C kernels run on it.
PLUGIN = """
from dataclasses import replace

from autotune.devices import DevicePlugin, Target
from autotune.devices.cpu.compiler import SystemCompiler


def open_device(index, stream):
    from autotune.devices.cpu.device import CpuDevice

    device = CpuDevice()
    device.info = replace(device.info, target=Target("abacus", "abacus-1"), name="Abacus One")
    return device


ABACUS = DevicePlugin(
    name="abacus",
    archs=r"abacus-\\d",
    example_arch="abacus-1",
    count=lambda: 1,
    open_device=open_device,
    open_compiler=SystemCompiler,
    is_gpu=False,
    describe_binary=lambda binary: {"beads": len(binary)},
)
"""


@pytest.fixture
def autotune(tmp_path):
    (tmp_path / "abacus.py").write_text(PLUGIN)
    (metadata := tmp_path / "abacus-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: abacus\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[autotune.devices]\nabacus = abacus:ABACUS\n")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}

    def run(*arguments):
        command = [sys.executable, "-m", "autotune", *map(str, arguments)]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_an_outside_device_is_examined_swept_and_built_for(autotune, tmp_path):
    folder = shutil.copytree(KERNELS.parent / "examples" / "transpose", tmp_path / "transpose")
    (folder / "family.py").write_text((folder / "family.py").read_text().replace('"cpu"', '"abacus"'))
    space, sizes = folder / "transpose.toml", ["--set", "rows=60", "--set", "columns=60"]

    assert "abacus: Abacus One (abacus-1)" in autotune("doctor", "--device", "abacus").stdout
    assert "hip:N or abacus." in autotune("doctor", "--device", "slide-rule").stderr

    done = autotune("sweep", space, "--device", "abacus", *sizes, "--out", tmp_path / "r.sqlite")
    assert done.returncode == 0, done.stderr
    [results] = load_results([tmp_path / "r.sqlite"])
    assert results.run.arch == "abacus-1" and set(results.samples["status"]) == {"ok"}

    done = autotune("build", space, "--arch", "abacus-2", *sizes, "--out", tmp_path / "build")
    assert done.returncode == 0, done.stderr
    files = json.loads((tmp_path / "build" / "manifest.json").read_text())["files"]
    assert files and all(
        each["beads"] == (tmp_path / "build" / name).stat().st_size for name, each in files.items()
    )


def test_listing_the_devices_loads_no_driver_and_no_numpy():
    code = "import sys; from autotune.devices import DEVICES; print(*DEVICES.names(), *sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert words[:3] == ["cpu", "cuda", "hip"]
    assert not {"numpy", "cuda.bindings", "rocm", "hip.hip", "pynvml", "amdsmi"} & set(words)
