"""Reading the address and shape of another library's array through the DLPack protocol."""

import ctypes
import math
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

from autotune.devices import DEVICES, DevicePlugin
from autotune.devices.dtypes import numpy_dtype
from autotune.errors import AutotuneError

# DLPack's type codes. The first names take the number of bits.
_TYPE_NAMES = {
    **{0: "int{}", 1: "uint{}", 2: "float{}", 4: "bfloat{}", 5: "complex{}", 6: "bool"},
    **{7: "float8_e3m4", 8: "float8_e4m3", 9: "float8_e4m3b11fnuz", 10: "float8_e4m3fn"},
    **{11: "float8_e4m3fnuz", 12: "float8_e5m2", 13: "float8_e5m2fnuz", 14: "float8_e8m0fnu"},
}
_READ_ONLY = 1
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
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


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


class Borrowed(NamedTuple):
    """A view of an array. The capsule keeps its memory alive."""

    address: int
    shape: tuple[int, ...]
    dtype: str
    # In elements, or None if the array is contiguous and row-major.
    strides: tuple[int, ...] | None
    writeable: bool
    capsule: object


@cache
def plugin_for_type(dlpack_type: int) -> DevicePlugin | None:
    return next((plugin for plugin in DEVICES if dlpack_type in plugin.dlpack_types), None)


def borrow(array: Any, name: str, stream: int | None) -> Borrowed:
    """Return a view of an array. Its library orders any pending work on it before `stream`."""
    if stream == 0 and (plugin := plugin_for_type(array.__dlpack_device__()[0])):
        stream = plugin.dlpack_default_stream
    try:
        try:
            capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:
            # This is how the protocol says to recognise a library from before version 1.
            capsule = array.__dlpack__() if stream is None else array.__dlpack__(stream=stream)
    except BufferError as error:
        raise AutotuneError(f"{name} cannot be shared through DLPack: {error}") from error
    pointer = _capsule_pointer(capsule, kind := _capsule_name(capsule))
    if kind == b"dltensor":
        tensor, writeable = _Tensor.from_address(pointer), True
    else:
        versioned = _VersionedTensor.from_address(pointer)
        tensor, writeable = versioned.tensor, not versioned.flags & _READ_ONLY
    if tensor.type_code not in _TYPE_NAMES or tensor.type_lanes != 1:
        raise AutotuneError(f"{name} has a packed or unknown element type. Pass a view of it as uint8.")
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides and 0 not in shape else ()
    strided = any(shape[i] > 1 and stride != math.prod(shape[i + 1 :]) for i, stride in enumerate(strides))
    address, dtype = (
        (tensor.data or 0) + tensor.byte_offset,
        _TYPE_NAMES[tensor.type_code].format(tensor.type_bits),
    )
    return Borrowed(address, shape, dtype, strides if strided else None, writeable, capsule)


def as_numpy(view: Borrowed) -> Any:
    """Return a NumPy view of host memory. `np.from_dlpack` would refuse bfloat16 and float8."""
    import numpy as np

    dtype = numpy_dtype(view.dtype)
    interface = {
        "version": 3,
        "data": (view.address, not view.writeable),
        "shape": view.shape,
        "typestr": f"|V{dtype.itemsize}",
        "strides": view.strides and tuple(stride * dtype.itemsize for stride in view.strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=view)).view(dtype)
