"""Device memory that is kept from problem to problem, since allocating costs more than most kernels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.devices.protocol import Device


class Memory:
    """Named blocks that grow as needed, and remember which object they were last filled from."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._blocks: dict[str, tuple[int, int]] = {}
        self.contents: dict[str, object] = {}

    def block(self, name: str, size_bytes: int) -> int:
        if name in self._blocks and self._blocks[name][1] < size_bytes:
            self._release(name)
        if name not in self._blocks:
            self._blocks[name] = self._device.allocate(size_bytes), size_bytes
        return self._blocks[name][0]

    def holding(self, name: str, array: NDArray[Any], dtype: Any = None) -> int:
        """Return the address of a block with the array's values, uploading them only if they are new."""
        address = self.block(name, array.size * np.dtype(dtype or array.dtype).itemsize)
        if self.contents.get(name) is not array:
            self._device.upload(address, np.ascontiguousarray(array, dtype))
            self.contents[name] = array
        return address

    def release(self) -> None:
        for name in list(self._blocks):
            self._release(name)

    def _release(self, name: str) -> None:
        self._device.synchronize()
        self._device.free(self._blocks.pop(name)[0])
        self.contents.pop(name, None)
