"""hip-python 6, 7 and 10 behind one interface, and the ROCm libraries that it has loaded."""

import importlib
import re
import sys
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from autotune.devices.protocol import DeviceError, OutOfMemoryError
from autotune.errors import AutotuneError
from autotune.space.installations import rocm_root, rocm_version

# For each module: its library, and a call that loads the library, needs no GPU and changes nothing.
_MODULES: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "hip": ("libamdhip64.so", lambda module: module.hipRuntimeGetVersion()),
    "hiprtc": ("libhiprtc.so", lambda module: module.hiprtcVersion()),
    "hipblas": ("libhipblas.so", lambda module: module.hipblasSetStream(None, None)),
}
_OUT_OF_MEMORY = {"hipErrorOutOfMemory", "hipErrorMemoryAllocation", "HIPBLAS_STATUS_ALLOC_FAILED"}


@cache
def load(name: str) -> Any:
    """Return hip-python's module `hip`, `hiprtc` or `hipblas`, with its library loaded."""
    library, touch = _MODULES[name]
    module = _import(name)
    try:
        try:
            touch(module)
        except RuntimeError:
            # Before version 10, hip-python looks only on the loader's path.
            if module.__name__ != f"hip.{name}" or not (rocm_root() / "lib" / library).exists():
                raise
            vars(importlib.import_module(f"hip.c{name}"))["DLL"] = bytes(rocm_root() / "lib" / library)
            touch(module)
    except RuntimeError as error:
        cause = str(error).partition("': b")[2][1:-1] or error
        raise AutotuneError(
            f"ROCm's {library} cannot be loaded ({cause}). Install ROCm"
            f"{' with hipBLAS' if name == 'hipblas' else ''}, and set ROCM_PATH if it is not in /opt/rocm."
        ) from error
    return module


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a HIP or hipBLAS function, and return its result, if any. A bad status raises `DeviceError`."""
    try:
        status, *results = function(*arguments)
    except (RuntimeError, ValueError) as error:
        # The library lacks the function, or gave a status that these bindings have no name for.
        raise DeviceError(f"{function.__name__}: {error}") from error
    if status.value:
        failure = OutOfMemoryError if status.name in _OUT_OF_MEMORY else DeviceError
        raise failure(f"{function.__name__}: {status.name}")
    return results[0] if results else None


def release() -> str:
    try:
        return metadata.version("hip-python")
    except metadata.PackageNotFoundError:
        return "unknown"


def hip_major() -> int:
    """Return the major version of HIP that the bindings were made for. It is 7 in hip-python 10."""
    module = "rocm.version" if load("hip").__name__.startswith("rocm.") else "hip"
    return int(importlib.import_module(module).HIP_VERSION_TUPLE[0])


def loaded_library(stem: str) -> Path | None:
    """Return the file of a library that this process has loaded, with links resolved."""
    try:
        maps = Path("/proc/self/maps").read_text(errors="surrogateescape")
    except OSError:
        return None
    match = re.search(rf" (/.*/{stem}\.so[^/\s]*)$", maps, re.MULTILINE)
    return Path(match[1]) if match else None


def library_version(stem: str) -> str | None:
    return version_in_name(library) if (library := loaded_library(stem)) else None


def version_in_name(library: Path) -> str | None:
    """Return the version in a library's file name, as in libhiprtc.so.6.3.42134."""
    match = re.search(r"\.so\.(\d{1,6}\.\d{1,6}(?:\.\d{1,6})?)(?!\d)", library.name)
    return match[1] if match else None


def how_to_install(major: int, minor: int) -> str:
    """Return the advice that gives the bindings for a version of HIP."""
    if major > 6:
        return "Run: pip install --upgrade 'hip-python[libraries]'"
    # PyPI has no 6.0 or 6.1, and 6.2 only up to Python 3.11. Bindings serve every HIP of their major version.
    command = f"pip install --upgrade 'hip-python==6.{min(max(minor, 3), 4)}.*'"
    return f"Run{' with Python 3.13 or older' if sys.version_info >= (3, 14) else ''}: {command}"


def _import(name: str) -> Any:
    # After 7.2 the modules are in `rocm.bindings`, and `hip` would import all that are installed.
    old = re.match(r"6\.|7\.[0-2]\.|unknown", release())
    try:
        return importlib.import_module(f"{'hip' if old else 'rocm.bindings'}.{name}")
    except ImportError as error:
        if name == "hipblas" and not old:
            fix = f"pip install 'hip-python[libraries]=={release()}'"
            raise AutotuneError(f"hip-python's hipBLAS bindings are missing. Run: {fix}") from error
        if release() != "unknown":
            raise AutotuneError(
                f"hip-python {release()} cannot be imported ({error}). Reinstall it."
            ) from error
        major, minor, _ = map(int, (rocm_version(rocm_root()) or "7.0.0").split("."))
        fix = how_to_install(major, minor) if major == 6 else "Run: pip install 'dispatch-autotune[hip]'"
        raise AutotuneError(f"AMD's Python bindings are missing. {fix}.") from error
