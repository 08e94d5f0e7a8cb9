"""Where ROCm and the headers of other toolchains are installed."""

import os
import re
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.files import read_text


def rocm_root() -> Path:
    return Path(os.environ.get("ROCM_PATH") or os.environ.get("ROCM_HOME") or "/opt/rocm")


def rocm_version(root: Path) -> str | None:
    """Return the release of the ROCm in `root`, which is not HIP's version: ROCm 10 has HIP 7."""
    try:
        match = re.match(r"\d{1,6}\.\d{1,6}\.\d{1,6}(?!\d)", read_text(root / ".info" / "version"))
    except AutotuneError:
        return None
    return match[0] if match else None


def include_folders() -> list[Path]:
    """Return the include folders in the order of a compiler that is given ROCm's and CUDA's."""
    cuda = Path(os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda")
    system = [Path("/usr/local/include"), Path("/usr/include")]
    toolkits = [rocm_root() / "include", cuda / "include"]
    return [*_listed("CPATH"), *toolkits, *_listed("CPLUS_INCLUDE_PATH"), *system]


def _listed(variable: str) -> list[Path]:
    return [Path(each) for each in os.environ.get(variable, "").split(os.pathsep) if each]
