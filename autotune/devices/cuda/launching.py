"""The driver calls that every launch makes. They go through ctypes, with arguments that are built once."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_uint, c_void_p
from functools import cache

from cuda.bindings import driver

from autotune.devices.gpu import GpuDevice, PackedArguments
from autotune.devices.protocol import DeviceError, Work


class _LaunchConfig(ctypes.Structure):
    """The driver's CUlaunchConfig."""

    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", c_void_p),
        ("attribute_count", c_uint),
    )


# The attribute of a programmatic dependent launch, which may start before the kernel before it has ended.
_OVERLAP = driver.CUlaunchAttribute()
_OVERLAP.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
_OVERLAP.value.programmaticStreamSerializationAllowed = 1


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


class CurrentContext:
    """A `with` block in which a CUDA context is current. It can be entered any number of times."""

    def __init__(self, context: int) -> None:
        self._context = c_void_p(context)
        self._push, self._pop = _library().cuCtxPushCurrent_v2, _library().cuCtxPopCurrent_v2
        self._popped = byref(c_void_p())

    def __enter__(self) -> None:
        if status := self._push(self._context):
            raise DeviceError(f"cuCtxPushCurrent: {driver.CUresult(status).name}")

    def __exit__(self, *_: object) -> None:
        self._pop(self._popped)


def prepare_launch(
    device: GpuDevice,
    function: int,
    arguments: PackedArguments,
    grid: Sequence[int],
    block: Sequence[int],
    shared_bytes: int,
    overlap: bool,
) -> Work:
    """Return work that launches the kernel on whichever stream the device has at the time."""
    # ctypes would wrap a larger size around without a word.
    if not all(0 < size < 2**31 for size in (*grid, *block)):
        raise DeviceError(f"a grid of {tuple(grid)} blocks of {tuple(block)} threads cannot be launched")
    config = _LaunchConfig(tuple(grid), tuple(block), shared_bytes, None, _OVERLAP.getPtr(), int(overlap))
    launch, reference, handle = _library().cuLaunchKernelEx, byref(config), c_void_p(function)

    def work() -> None:
        config.stream = device.stream
        if status := launch(reference, handle, arguments.pointers, None):
            raise DeviceError(f"cuLaunchKernel: {driver.CUresult(status).name}")

    return work
