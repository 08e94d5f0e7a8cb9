"""hipRTC, which needs ROCm's libraries but no GPU."""

import ctypes
import os
from collections.abc import Mapping
from pathlib import Path

from autotune.devices.hip import bindings
from autotune.devices.hip.wave_size import checked, wave_options
from autotune.devices.protocol import CompileError, Source, Target
from autotune.errors import AutotuneError
from autotune.space.installations import rocm_version

_OPTIONS = ("-O3", "-std=c++17")


class Hiprtc:
    suffix = ".hsaco"

    def __init__(self, target: Target) -> None:
        self._target, self._module = target, bindings.load("hiprtc")
        # hiprtcVersion answers 9.0 in every release, so the library's file has to tell releases apart.
        library, version = bindings.loaded_library("libhiprtc"), bindings.library_version("libhiprtc")
        label = version or f"of {library.stat().st_size if library else '?'} bytes"
        if (known := _known_archs(library)) and target.arch not in known:
            raise AutotuneError(
                f"hipRTC {label} does not know {target.arch}: check the name, or upgrade ROCm."
            )
        root = library.parents[1] if library else None
        self.versions: Mapping[str, str | None] = {
            "hip": version,
            "rocm": rocm_version(root) if root else None,
        }
        # ROCm's headers are on the include path, for kernels that use libraries such as rocWMMA.
        self._includes = [f"-I{root / 'include'}"] if root and (root / "include" / "hip").is_dir() else []
        appended = os.environ.get("HIPRTC_COMPILE_OPTIONS_APPEND", "").split()
        self.identity = " ".join(["hipRTC", label, *_OPTIONS, *appended])

    def compile(self, source: Source) -> bytes:
        rtc, target = self._module, self._target
        arch = f"--offload-arch={target.arch}{target.arch_suffix}"
        options = [
            os.fsencode(each) for each in (arch, *_OPTIONS, *self._includes, *wave_options(source, target))
        ]
        status, program = rtc.hiprtcCreateProgram(source.text.encode(), source.name.encode(), 0, [], [])
        if status.value:
            raise CompileError(f"hiprtcCreateProgram: {status.name}")
        try:
            (status,) = rtc.hiprtcCompileProgram(program, len(options), options)
            if status.value:
                # One more byte, since releases differ on whether the size counts the final NUL.
                log = bytearray(rtc.hiprtcGetProgramLogSize(program)[1] + 1)
                rtc.hiprtcGetProgramLog(program, log)
                raise CompileError(log.rstrip(b"\0").decode(errors="replace") or status.name)
            binary = bytearray(rtc.hiprtcGetCodeSize(program)[1])
            rtc.hiprtcGetCode(program, binary)
        finally:
            rtc.hiprtcDestroyProgram(program.createRef())
        return checked(bytes(binary), source, target)


def _known_archs(hiprtc: Path | None) -> set[str]:
    """Ask comgr, the compiler behind hipRTC, which archs it knows. hipRTC crashes on any other."""
    if not hiprtc or not (found := sorted(hiprtc.parent.glob("libamd_comgr.so*"))):
        return set()
    try:
        comgr = ctypes.CDLL(str(found[-1]))
    except OSError as error:
        raise AutotuneError(f"hipRTC's compiler cannot be loaded ({error}). Reinstall ROCm.") from error
    count, name = ctypes.c_size_t(), ctypes.c_char_p()
    comgr.amd_comgr_get_isa_count(ctypes.byref(count))
    return {
        name.value.decode().rpartition("--")[2]
        for index in range(count.value)
        if not comgr.amd_comgr_get_isa_name(ctypes.c_size_t(index), ctypes.byref(name)) and name.value
    }
