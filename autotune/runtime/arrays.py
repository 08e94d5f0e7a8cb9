"""The caller's arrays as device addresses."""

from typing import Any

import array_api_compat
import numpy as np

from autotune.devices.dlpack import borrow, plugin_for_type
from autotune.devices.protocol import Device
from autotune.errors import AutotuneError
from autotune.family import Array

_ALIGNMENT_BYTES = 16


class Arrays:
    """Host arrays are copied to and from a GPU at each call. Arrays on the device are used where they are."""

    def __init__(self, device: Device, index: int) -> None:
        self._device, self._place = device, (device.info.target.kind, index)
        self._on_gpu = device.info.target.is_gpu
        self._blocks: dict[str, tuple[int, int]] = {}
        self._allocations: list[int] = []

    def block(self, name: str, size_bytes: int) -> int:
        """Return a block of device memory. An outgrown one is kept, since a captured graph may use it."""
        if self._blocks.get(name, (0, -1))[1] < size_bytes:
            size_bytes = max(size_bytes, 2 * self._blocks.get(name, (0, 0))[1])
            self._allocations.append(self._device.allocate(size_bytes))
            self._blocks[name] = self._allocations[-1], size_bytes
        return self._blocks[name][0]

    def empty(self, array: Array, beside: list[Any]) -> Any:
        """Return an output of the same library as the inputs that are on a GPU, or else a NumPy array."""
        for other in beside:
            if not on_host(other):
                library = array_api_compat.array_namespace(other)
                dtype = getattr(library, array.dtype)
                return library.empty(array.shape, dtype=dtype, device=array_api_compat.device(other))
        return np.empty(array.shape, array.dtype)

    def address(self, name: str, given: Any, array: Array) -> int:
        if not on_host(given):
            dlpack_type, index = given.__dlpack_device__()
            kind = plugin.name if (plugin := plugin_for_type(dlpack_type)) else "another device"
            if (kind, index) != self._place:
                raise AutotuneError(f"{name} is on {kind}:{index}, not on {':'.join(map(str, self._place))}.")
            view = borrow(given, name, self._device.stream)
            _expect(name, view.shape, view.dtype, array)
            if view.address % _ALIGNMENT_BYTES:
                raise AutotuneError(f"{name} must start at a multiple of {_ALIGNMENT_BYTES} bytes. Copy it.")
            return view.address
        host = _as_numpy(given)
        _expect(name, host.shape, str(host.dtype), array)
        if array.is_written and not (host.flags.c_contiguous and host.flags.writeable):
            raise AutotuneError(f"{name} must be contiguous, row-major and writeable.")
        if self._usable_in_place(host):
            return int(host.ctypes.data)
        address = self.block(f"array {name}", array.size_bytes)
        if array.is_read:
            self._device.upload(address, np.ascontiguousarray(host))
        return address

    def deliver(self, given: Any, address: int) -> None:
        """Copy an output to the caller's array, unless it was computed there."""
        if on_host(given) and not self._usable_in_place(host := _as_numpy(given)):
            self._device.download(host, address)

    def close(self) -> None:
        while self._allocations:
            self._device.free(self._allocations.pop())

    def _usable_in_place(self, host: Any) -> bool:
        return not self._on_gpu and host.flags.c_contiguous and host.ctypes.data % _ALIGNMENT_BYTES == 0


def on_host(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return True
    plugin = plugin_for_type(array.__dlpack_device__()[0])
    return plugin is not None and not plugin.is_gpu


def _as_numpy(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) else np.from_dlpack(array)


def _expect(name: str, shape: tuple[int, ...], dtype: str, array: Array) -> None:
    if (shape, dtype) != (tuple(array.shape), array.dtype):
        raise AutotuneError(f"{name} must be {array.dtype}{list(array.shape)}, not {dtype}{list(shape)}.")
