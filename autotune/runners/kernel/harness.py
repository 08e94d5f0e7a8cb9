"""Filling, inspecting and evicting device memory, with the kernels of kernels/harness."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autotune.devices.protocol import Device, Work
from autotune.family import Array, Kernel, Launch, Pooled
from autotune.family.binding import Binder
from autotune.runners.kernel.memory import Memory
from autotune.shipped import KERNELS

GUARD_BYTES = 512 << 10
_SOURCE = KERNELS / "harness" / "harness.cu"
_THREADS = 256
# Below this many values, a transfer is quicker than a launch.
_SMALL = 1 << 14
# The output types that `compare` reads, in the order of its enum.
_COMPARED = ["float16", "float32", "float64", "int32", "bfloat16"]
_COMPARED += ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"]
# A reference that would take more than this share of the device's memory stays on the host.
_REFERENCE_SHARE = 1 / 16
_FIRST_ROW = np.zeros(1, np.int32)


class Span(NamedTuple):
    """Memory to inspect: the checksum of `copies` arrays, and the first's guard zones if it has any."""

    address: int
    size_bytes: int
    copies: int = 1
    stride: int = 0
    guard_byte: int | None = None


class SpanState(NamedTuple):
    checksum: int
    written_before: bool
    written_after: bool


@dataclass(frozen=True)
class Comparison:
    """An output and its reference. `arguments` are those of the kernel `compare`, or empty for the host."""

    address: int
    array: Array
    expected: NDArray[Any] | Pooled
    arguments: tuple[int, ...]


class Harness:
    def __init__(self, device: Device, binder: Binder, memory: Memory) -> None:
        self._device, self._binder, self._memory = device, binder, memory
        self._on_gpu = device.info.target.is_gpu
        self._blocks = 8 * device.info.target.compute_units if self._on_gpu else 1
        # Each block's findings travel to the host, so the kernels that have any get fewer blocks.
        self._checking_blocks = -(-self._blocks // 2)
        # The same launches recur many times for each problem, and binding one costs more than running it.
        self._bound = lru_cache(maxsize=1024)(self._bind)

    def writer(self, name: str, address: int, values: NDArray[Any] | Pooled, *, other: bool = False) -> Work:
        """Return work that writes the values. `other` keeps their parts apart from those of the usual set."""
        if not isinstance(values, Pooled) or not self._on_gpu or math.prod(values.shape) < _SMALL:
            whole = values.expand() if isinstance(values, Pooled) else values
            return partial(self._device.upload, address, np.ascontiguousarray(whole))
        pool, rows, columns = self._upload(name, values, other, None)
        if values.columns is None:
            return self._bind("expand", len(values.rows), address, pool, rows, values.pool[0].nbytes)
        sizes = *values.shape, values.pool.shape[1], values.pool.itemsize
        return self._bind("gather", self._blocks, address, pool, rows, columns, *sizes)

    def comparison(
        self, name: str, address: int, array: Array, expected: NDArray[Any] | Pooled, *, other: bool = False
    ) -> Comparison:
        """Put an output's reference on the device, if the device can compare the two."""
        pooled = expected if isinstance(expected, Pooled) else Pooled(expected.reshape(1, -1), _FIRST_ROW)
        too_large = 8 * pooled.pool.size > _REFERENCE_SHARE * self._device.info.memory_bytes
        if too_large or array.dtype not in _COMPARED:
            return Comparison(address, array, expected, ())
        parts = self._upload(f"expected {name}", pooled, other, np.float64)
        sizes = pooled.columns is not None, *pooled.shape, pooled.pool.shape[1], _COMPARED.index(array.dtype)
        return Comparison(address, array, expected, (address, *parts, *sizes))

    def inspect(
        self, spans: Sequence[Span], comparisons: Sequence[Comparison] = ()
    ) -> tuple[list[SpanState], list[tuple[float, float]]]:
        """Return the spans' states and the outputs' mean and largest squared errors, in one download."""
        found = np.empty((len(spans) + len(comparisons), self._checking_blocks, 2), np.uint64)
        start = self._memory.block("findings", found.nbytes)
        slots = iter(range(start, start + found.nbytes, found[0].nbytes))
        for span, slot in zip(spans, slots, strict=False):
            guard = (0, 0) if span.guard_byte is None else (GUARD_BYTES, span.guard_byte)
            layout = span.address, span.size_bytes, span.copies, span.stride
            self._bound("inspect", self._checking_blocks, *layout, *guard, slot)()
        for each, slot in zip(comparisons, slots, strict=True):
            if each.arguments:
                self._bound("compare", self._checking_blocks, *each.arguments, slot)()
        self._device.download(found, start)
        checksums = found[: len(spans), :, 0].sum(axis=1).tolist()
        flags = np.bitwise_or.reduce(found[: len(spans), :, 1], axis=1).tolist()
        states = [SpanState(c, bool(f & 1), bool(f & 2)) for c, f in zip(checksums, flags, strict=True)]
        with np.errstate(all="ignore"):
            return states, list(map(self._errors, comparisons, found[len(spans) :].view(np.float64)))

    def evict(self) -> None:
        """Read twice the GPU's last-level cache."""
        size_bytes = 2 * self._device.info.llc_bytes + 16
        address = self._memory.block("evicted", size_bytes)
        if "evicted" not in self._memory.contents:
            self._device.fill(address, 0, size_bytes)
            self._memory.contents["evicted"] = True
        self._bound("evict", self._blocks, address, size_bytes // 16, address)()

    def delay(self, steps: int) -> None:
        """Keep the GPU busy for a few cycles a step, without disturbing its cache."""
        self._bound("delay", 1, steps, self._memory.block("delay", 4 * _THREADS))()

    def _errors(self, comparison: Comparison, by_block: NDArray[np.float64]) -> tuple[float, float]:
        array, expected = comparison.array, comparison.expected
        if comparison.arguments:
            return float(by_block[:, 0].sum() / math.prod(array.shape)), float(by_block[:, 1].max())
        actual = np.empty(array.shape, array.dtype)
        self._device.download(actual, comparison.address)
        wanted = expected.expand() if isinstance(expected, Pooled) else expected
        squares = np.square(actual.astype(np.float64) - wanted.reshape(array.shape))
        return float(squares.mean()), float(squares.max())

    def _upload(self, name: str, values: Pooled, other: bool, dtype: Any) -> tuple[int, int, int]:
        """Return the addresses of the pool, the rows and the columns. The two sets share equal parts."""

        def holding(part: str, array: NDArray[Any], dtype: Any) -> int:
            key = f"{part} of {name}"
            apart = other and self._memory.contents.get(key) is not array
            return self._memory.holding(f"other {key}" if apart else key, array, dtype)

        pool, rows = holding("pool", values.pool, dtype), holding("rows", values.rows, np.int32)
        return pool, rows, rows if values.columns is None else holding("columns", values.columns, np.int32)

    def _bind(self, entry: str, blocks: int, *arguments: int) -> Work:
        # These kernels take only pointers and 64-bit integers.
        step = Launch(Kernel(_SOURCE, entry), [np.uint64(each) for each in arguments], (blocks,), (_THREADS,))
        return self._binder.bind_step(step, {})
