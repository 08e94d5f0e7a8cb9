"""AMD GPUs, through hip-python: the HIP runtime, hipRTC and hipBLAS. clang alone is enough to compile."""

import os

from autotune.devices.protocol import Compiler, Device, Target
from autotune.errors import AutotuneError


def count() -> int:
    from autotune.devices.hip.discovery import device_count

    return device_count()


def open_device(index: int, stream: int | None) -> Device:
    if index >= (found := count()):
        raise AutotuneError(f"There is no device hip:{index}: the runtime sees {found}, numbered from 0.")
    from autotune.devices.hip.device import HipDevice

    return HipDevice(index, stream)


def open_compiler(target: Target) -> Compiler:
    """hipRTC if it knows the arch, or else clang. AUTOTUNE_CLANG names a clang to use in any case."""
    from autotune.devices.hip.clang import Clang, find_clang
    from autotune.devices.hip.hiprtc import Hiprtc

    if named := os.environ.get("AUTOTUNE_CLANG"):
        try:
            return Clang(target, named)
        except AutotuneError as error:
            raise AutotuneError(f"AUTOTUNE_CLANG: {error} Correct it or unset it.") from error
    try:
        return Hiprtc(target)
    except AutotuneError as without_hiprtc:
        try:
            return find_clang(target)
        except AutotuneError as without_clang:
            raise AutotuneError(
                f"Neither hipRTC nor clang can compile for {target.arch}{target.arch_suffix}. "
                f"{without_hiprtc} {without_clang}"
            ) from without_clang
