"""Reading the address and shape of another library's array through the DLPack protocol."""

import ctypes
import math
from dataclasses import dataclass
from functools import cache
from typing import Any

from autotune.devices import DEVICES, DevicePlugin
from autotune.errors import AutotuneError

_TYPE_CODES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("type_bits", ctypes.c_uint8),
        ("type_lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


@dataclass(frozen=True)
class Borrowed:
    """A view of an array, valid while the array lives."""

    address: int
    shape: tuple[int, ...]
    dtype: str


@cache
def plugin_for_type(dlpack_type: int) -> DevicePlugin | None:
    return next((plugin for plugin in DEVICES if dlpack_type in plugin.dlpack_types), None)


def borrow(array: Any, name: str, stream: int | None) -> Borrowed:
    """Return a view of a contiguous array. Its library orders any pending work on it before `stream`."""
    if stream == 0 and (plugin := plugin_for_type(array.__dlpack_device__()[0])):
        stream = plugin.dlpack_default_stream
    try:
        capsule = array.__dlpack__(stream=stream)
    except BufferError as error:
        raise AutotuneError(f"{name} cannot be shared through DLPack: {error}") from error
    tensor = _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    shape = tuple(tensor.shape[: tensor.ndim])
    for axis, stride in enumerate(tensor.strides[: tensor.ndim] if tensor.strides else ()):
        if shape[axis] > 1 and stride != math.prod(shape[axis + 1 :]):
            raise AutotuneError(f"{name} must be contiguous and row-major.")
    dtype = f"{_TYPE_CODES.get(tensor.type_code, 'unknown')}{tensor.type_bits}"
    return Borrowed((tensor.data or 0) + tensor.byte_offset, shape, dtype)
