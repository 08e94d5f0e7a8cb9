"""The host twin: an AMD kernel's unchanged source, run on the CPU. It checks results and is never timed.

The source is preprocessed for the real arch, so it takes the branches that it takes there. It is then
compiled for the host, with traps on misaligned access, an index out of bounds and signed overflow.
"""

import ctypes
import hashlib
import os
import subprocess
from ctypes import POINTER, byref, c_char_p, c_int, c_uint, c_void_p
from functools import cache
from pathlib import Path

from autotune.devices.hip.clang import installed_clangs
from tests.twin.lane_maps import LANE_MAPS

HERE = Path(__file__).parent
_TRAPS = "alignment,array-bounds,shift-exponent,signed-integer-overflow,integer-divide-by-zero"
_HOST = [
    "-x",
    "c++",
    "-std=c++17",
    "-w",
    "-shared",
    "-fPIC",
    "-fno-strict-aliasing",
    "-fno-exceptions",
    f"-I{HERE}",
]
_KERNEL = [
    *_HOST,
    "-O0",
    f"-fsanitize={_TRAPS}",
    "-fsanitize-trap=all",
    "-nostdlib",
    "-Wl,-Bsymbolic",
    "-lgcc",
]


class TwinError(Exception):
    """The kernel did something that the hardware does not define."""


class _Entry(ctypes.Structure):
    _fields_ = [
        *((name, c_void_p) for name in ("call", "lds", "lds_end")),
        ("argument_count", c_int),
        ("argument_bytes", c_int * 32),
    ]


class _LaneMap(ctypes.Structure):
    _fields_ = [
        ("builtin", c_char_p),
        *((name, c_int) for name in ("wave_size", "k", "operand_bytes", "sums")),
        *((name, POINTER(c_int)) for name in ("operand", "sum")),
    ]


@cache
def _clang_program():
    return installed_clangs()[0]


def clang(*arguments, text=""):
    done = subprocess.run(
        [_clang_program(), *map(str, arguments)], input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def shared_library(text, *options):
    """Compiled once for all processes that share the kernel cache."""
    key = hashlib.sha256(repr((text, options, _clang_program(), (HERE / "kernel.h").read_text())).encode())
    library = Path(os.environ["AUTOTUNE_CACHE"], "twin", f"{key.hexdigest()}.so")
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        draft = library.with_suffix(f".{os.getpid()}")
        clang(*options[:2], "-", *options[2:], "-o", draft, text=text)
        draft.replace(library)
    return library


@cache
def _scheduler():
    library = shared_library((HERE / "scheduler.cpp").read_text(), *_HOST, "-O2")
    launch = ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL).twin_launch
    launch.restype = c_char_p
    maps = (_LaneMap * (len(LANE_MAPS) + 1))()
    for index, (name, each) in enumerate(LANE_MAPS.items()):
        tables = each.operand_table(), each.sum_table()
        copies = [(c_int * table.size)(*table.ravel()) for table in tables]
        maps[index] = _LaneMap(name.encode(), each.wave_size, each.k, *(t.shape[1] for t in tables), *copies)
    return launch, maps


@cache
def preprocessed(text, arch, wave_size):
    target = ["--cuda-device-only", f"--offload-arch={arch}", "-nogpuinc", "-nogpulib"]
    wave = [f"-DAUTOTUNE_WAVE_SIZE={wave_size}", *["-mwavefrontsize64"][: wave_size == 64]]
    return clang("-x", "hip", *target, *wave, "-std=c++17", "-E", "-P", "-", text=text)


class Twin:
    """One kernel."""

    def __init__(self, text, entry, arch, wave_size):
        self._launch, self._maps = _scheduler()
        unit = f'#include "kernel.h"\n{preprocessed(text, arch, wave_size)}\nTWIN_ENTRY({entry})\n'
        self._entry = _Entry()
        ctypes.CDLL(str(shared_library(unit, *_KERNEL))).twin_entry(byref(self._entry))
        self.argument_bytes = tuple(self._entry.argument_bytes[: self._entry.argument_count])
        # As LLVM's supportsWaveWideBPermute has it.
        self._widths = wave_size, 32 if arch.startswith(("gfx10", "gfx11")) else wave_size

    def run(self, arguments, grid, block):
        """`arguments` are the bytes of each value."""
        if (given := tuple(map(len, arguments))) != self.argument_bytes:
            raise TwinError(f"arguments of {given} bytes for a kernel that takes {self.argument_bytes}")
        values = [ctypes.create_string_buffer(each, 32) for each in arguments]
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        sizes = [(c_uint * 3)(*(*each, 1, 1)[:3]) for each in (grid, block)]
        if fault := self._launch(byref(self._entry), pointers, *sizes, *self._widths, self._maps):
            raise TwinError(fault.decode())
