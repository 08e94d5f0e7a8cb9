"""Filling, comparing and evicting device memory, with the kernels of kernels/harness where they pay."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.devices.protocol import Device
from autotune.family import Array, Kernel, Launch, Pooled
from autotune.family.binding import Binder
from autotune.runners.kernel.memory import Memory
from autotune.shipped import KERNELS

_SOURCE = KERNELS / "harness" / "harness.cu"
_THREADS = 256
# Below this many values, a transfer is quicker than a launch.
_SMALL = 1 << 14
# The output types that `compare` reads, in the order of its enum.
_COMPARED = ["float16", "float32", "float64", "int32"]


class Harness:
    def __init__(self, device: Device, binder: Binder, memory: Memory) -> None:
        self._device, self._binder, self._memory = device, binder, memory
        self._on_gpu = device.info.target.is_gpu
        self._blocks = 8 * device.info.target.compute_units

    def write(self, name: str, address: int, values: NDArray[Any] | Pooled) -> None:
        if not isinstance(values, Pooled):
            self._device.upload(address, np.ascontiguousarray(values))
        elif not self._on_gpu or np.prod(values.shape) < _SMALL:
            self._device.upload(address, np.ascontiguousarray(values.expand()))
        else:
            pool = self._memory.holding(f"pool of {name}", values.pool)
            rows = self._memory.holding(f"rows of {name}", values.rows, np.int32)
            if values.columns is None:
                self._launch("expand", len(values.rows), address, pool, rows, values.pool[0].nbytes)
            else:
                columns = self._memory.holding(f"columns of {name}", values.columns, np.int32)
                sizes = *values.shape, values.pool.shape[1], values.pool.itemsize
                self._launch("gather", self._blocks, address, pool, rows, columns, *sizes)

    def errors(self, address: int, array: Array, expected: NDArray[Any] | Pooled) -> tuple[float, float]:
        """Return the mean and the largest squared error. Any NaN in the output makes the mean NaN."""
        count = int(np.prod(array.shape))
        if isinstance(expected, Pooled) and self._on_gpu and array.dtype in _COMPARED and count >= _SMALL:
            columns = np.arange(expected.shape[1]) if expected.columns is None else expected.columns
            partial = np.empty((self._blocks, 2))
            blocks = [
                self._memory.holding("expected", expected.pool, np.float64),
                self._memory.holding("expected rows", expected.rows, np.int32),
                self._memory.holding("expected columns", columns, np.int32),
            ]
            out = self._memory.block("errors", partial.nbytes)
            sizes = *expected.shape, expected.pool.shape[1], _COMPARED.index(array.dtype)
            self._launch("compare", self._blocks, address, *blocks, *sizes, out)
            self._device.download(partial, out)
            return float(partial[:, 0].sum() / count), float(partial[:, 1].max())
        actual = np.empty(array.shape, array.dtype)
        self._device.download(actual, address)
        with np.errstate(all="ignore"):
            wanted = expected.expand() if isinstance(expected, Pooled) else expected
            squares = np.square(actual.astype(np.float64) - wanted.reshape(array.shape))
            return float(squares.mean()), float(squares.max())

    def evict(self) -> None:
        """Read twice the GPU's last-level cache, which also hides the host's delay in what follows."""
        size_bytes = 2 * self._device.info.llc_bytes + 16
        address = self._memory.block("evicted", size_bytes)
        if "evicted" not in self._memory.contents:
            self._device.fill(address, 0, size_bytes)
            self._memory.contents["evicted"] = True
        self._launch("evict", self._blocks, address, size_bytes // 16, address)

    def _launch(self, entry: str, blocks: int, *arguments: int) -> None:
        # These kernels take only pointers and 64-bit integers.
        step = Launch(Kernel(_SOURCE, entry), [np.uint64(each) for each in arguments], (blocks,), (_THREADS,))
        self._binder.bind_step(step, {})()
