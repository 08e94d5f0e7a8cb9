"""NVIDIA GPUs, through the driver API, NVRTC, cuBLAS and NVML."""

from importlib.util import find_spec

from autotune.devices.protocol import Compiler, Device, Target
from autotune.errors import AutotuneError


def _need_bindings() -> None:
    if not (find_spec("cuda") and find_spec("cuda.bindings")):
        raise AutotuneError(
            "NVIDIA's Python bindings are missing. Run: pip install 'dispatch-autotune[cuda]'"
        )


def count() -> int:
    _need_bindings()
    from autotune.devices.cuda.device import device_count

    return device_count()


def open_device(index: int, stream: int | None) -> Device:
    if index >= (found := count()):
        raise AutotuneError(f"There is no device cuda:{index}: the driver sees {found}, numbered from 0.")
    from autotune.devices.cuda.device import CudaDevice

    return CudaDevice(index, stream)


def open_compiler(target: Target) -> Compiler:
    _need_bindings()
    from autotune.devices.cuda.compiler import Nvrtc

    return Nvrtc(target)
