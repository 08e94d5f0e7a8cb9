"""The tools that .ci/install-amd installs. A test that lacks one skips, but fails under CI=true."""

import os
import platform
import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from autotune.devices.hip.clang import installed_clangs
from autotune.space.installations import rocm_root


def _need(present, what, script=".ci/install-amd"):
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}; see {script}")


@pytest.fixture(scope="session")
def torch():
    _need(find_spec("torch"), "PyTorch", ".ci/run")
    return import_module("torch")


@pytest.fixture(scope="session")
def triton_installed(torch):
    """Triton reads TRITON_INTERPRET when it is imported, so its kernels run in processes of their own."""
    _need(find_spec("triton"), "Triton", ".ci/run")


@pytest.fixture(scope="session")
def clang():
    from tests.amd.code_objects import llvm_tool
    from tests.twin import host

    _need(installed_clangs(), "clang")
    _need(int(re.search(r"clang version (\d+)", host.clang("--version"))[1]) >= 20, "clang 20 or later")
    _need(
        all(llvm_tool(each).exists() for each in ("ld.lld", "llvm-objdump", "llvm-readelf")), "LLVM's tools"
    )
    return installed_clangs()[0]


@pytest.fixture(scope="session")
def twin(clang):
    _need((platform.system(), platform.machine()) == ("Linux", "x86_64"), "Linux on x86-64")


@pytest.fixture(scope="session")
def rocm():
    """A real ROCm, of which hipRTC is used."""
    root = Path(os.environ.get("AUTOTUNE_TEST_ROCM") or rocm_root())
    _need(find_spec("hip"), "hip-python")
    _need((root / "lib" / "libhiprtc.so").exists(), "hipRTC")
    return root


@pytest.fixture(scope="session")
def hip_python():
    """Gives the folders to put first on the path for a major version. The installed one is 10."""

    def folders(major):
        folder = os.environ.get(f"AUTOTUNE_TEST_HIP_PYTHON_{major}")
        _need(
            folder or (major == 10 and find_spec("rocm") and find_spec("rocm.bindings.hipblas")),
            f"hip-python {major}",
        )
        return [folder] if folder else []

    return folders


@pytest.fixture
def stand_in(twin, rocm, hip_python, tmp_path):
    from tests.amd.stand_in.installation import Installation

    hip_python(10)
    return Installation(tmp_path / "rocm", rocm / "lib" / "libhiprtc.so")
