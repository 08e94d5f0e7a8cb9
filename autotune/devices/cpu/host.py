"""The host CPU's name, instruction set and cache size."""

import os
import platform
import re
from pathlib import Path

import numpy as np

from autotune.devices.protocol import DeviceInfo, Target

# Where the system does not say, assume a large cache: too small a guess would time warm weights.
_ASSUMED_LLC_BYTES = 64 << 20
# NumPy's names for each level, before and since it adopted the levels themselves.
_LEVELS = {
    "x86-64-v4": {"X86_V4", "AVX512_SKX"},
    "x86-64-v3": {"X86_V3", "AVX2"},
    "x86-64-v2": {"X86_V2", "SSE42"},
}


def host_info() -> DeviceInfo:
    blas = np.show_config(mode="dicts")["Build Dependencies"]["blas"]
    fingerprint = {"blas": f"{blas.get('name')} {blas.get('version')}", "threads": "1"}
    fingerprint |= {name: os.environ[name] for name in ("OPENBLAS_CORETYPE",) if name in os.environ}
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return DeviceInfo(Target("cpu", _isa_level()), _name(), memory_bytes, _llc_bytes(), None, fingerprint, {})


def _isa_level() -> str:
    machine = platform.machine().lower()
    if machine not in ("x86_64", "amd64"):
        return "aarch64" if machine == "arm64" else machine
    simd = np.show_config(mode="dicts")["SIMD Extensions"]
    present = {*simd.get("baseline", ()), *simd.get("found", ())}
    return next((level for level, names in _LEVELS.items() if names & present), "x86-64")


def _name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return match[1].strip() if match else platform.processor() or platform.machine()


def _llc_bytes() -> int:
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    sizes = [int(match[1]) << 10 for each in files if (match := re.match(r"([0-9]+)K", each.read_text()))]
    return max(sizes, default=0) or _ASSUMED_LLC_BYTES
