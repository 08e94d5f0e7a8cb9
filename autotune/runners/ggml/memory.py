"""Buffers that are kept from problem to problem, and tensors laid over them."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.results.model import Status
from autotune.runners.ggml.api import Api, InitParams
from autotune.runners.ggml.tensor_types import TensorType
from autotune.runners.protocol import CellError

_CONTEXT_BYTES = 4 << 20
_GRAPH_NODES = 512
# ggml aligns its objects to this. It forgets a graph after 15 s, long before the steps come round.
_STEP_BYTES, _STEPS = 16, 1 << 18


@dataclass(frozen=True)
class Place:
    """An address, and the buffer that holds it."""

    buffer: int
    address: int

    def after(self, offset: int) -> "Place":
        return Place(self.buffer, self.address + offset)


class Context:
    """Holds the descriptions of tensors and graphs, and none of their values."""

    def __init__(self, api: Api, types: Mapping[str, TensorType]) -> None:
        self.api, self._types = api, types
        self._arena = np.empty(_CONTEXT_BYTES + _STEP_BYTES * (_STEPS + 1), np.uint8)
        self._steps = itertools.cycle(range(_STEPS))
        self._placed: set[int] = set()
        self.handle = None
        self.reset()

    def reset(self) -> None:
        """Forget everything, and carry on from a new address.

        The CUDA backend knows a captured graph by the address of its first node, and would update that graph
        in place for the next problem. On Hopper, cuBLAS's kernels sometimes crash or hang after such an
        update, which is reported to keep the old cluster sizes.
        """
        self._placed.clear()
        if self.handle:
            self.api.free(self.handle)
        start = (self._arena.ctypes.data // _STEP_BYTES + 1 + next(self._steps)) * _STEP_BYTES
        self.handle = self.api.init(InitParams(_CONTEXT_BYTES, start, True))

    def tensor(self, type_name: str, shape: Sequence[int], place: Place | None = None) -> int:
        """Return a new tensor. `shape` is in ggml's order, with the length of a row first."""
        sizes = (*shape, 1, 1, 1)[:4]
        tensor = self.api.new_tensor_4d(self.handle, self._types[type_name.lower()].number, *sizes)
        return self.put(tensor, place) if place else int(tensor)

    def put(self, tensor: int, place: Place) -> int:
        self.api.backend_tensor_alloc(place.buffer, tensor, place.address)
        self._placed.add(tensor)
        return tensor

    def swap_middle_axes(self, tensor: int) -> int:
        return self._view(tensor, self.api.permute(self.handle, tensor, 0, 2, 1, 3))

    def row_starts(self, tensor: int, shape: Sequence[int], row_bytes: int) -> int:
        """Return a view of the first `shape[0]` values of each row of a tensor with three axes."""
        strides = row_bytes, row_bytes * shape[1], row_bytes * shape[1] * shape[2]
        return self._view(tensor, self.api.view_4d(self.handle, tensor, *shape, 1, *strides, 0))

    def graph(self, outputs: Sequence[int]) -> int:
        graph = self.api.new_graph_custom(self.handle, _GRAPH_NODES, False)
        for output in outputs:
            self.api.build_forward_expand(graph, output)
        return int(graph)

    def _view(self, tensor: int, view: int) -> int:
        if tensor in self._placed:
            self.api.backend_view_init(view)
            self._placed.add(view)
        return int(view)


class Memory:
    def __init__(self, api: Api, types: Mapping[str, TensorType], buffer_type: int) -> None:
        self._api, self._buffer_type = api, buffer_type
        self._context = Context(api, types)
        self._alignment = max(256, api.backend_buft_get_alignment(buffer_type))
        self.largest_buffer_bytes: int = api.backend_buft_get_max_size(buffer_type)
        self._buffers: dict[str, tuple[Place, int]] = {}

    def size_bytes(self, tensor: int) -> int:
        """Return the tensor's size with the backend's padding."""
        return int(self._api.backend_buft_get_alloc_size(self._buffer_type, tensor))

    def footprint_bytes(self, tensor: int) -> int:
        """Return the distance from the tensor to the first address at which another could start."""
        return int(-(-self.size_bytes(tensor) // self._alignment) * self._alignment)

    def allocate(self, size_bytes: int) -> Place:
        buffer = self._api.backend_buft_alloc_buffer(self._buffer_type, size_bytes)
        if not buffer:
            raise CellError(Status.OUT_OF_MEMORY, f"cannot allocate {size_bytes / 2**20:,.0f} MiB")
        return Place(buffer, self._api.backend_buffer_get_base(buffer))

    def reserve(self, sizes: Mapping[str, int]) -> dict[str, Place]:
        """Return a buffer of at least each size, by name. Earlier places and contents become invalid."""
        try:
            self._grow(sizes)
        except CellError:
            for name in list(self._buffers):
                self._free(name)
            self._grow(sizes)
        return {name: self._buffers[name][0] for name in sizes}

    def write(self, place: Place, head: NDArray[Any], size_bytes: int) -> None:
        """Fill `size_bytes` with `head` over and over. Only `head` itself travels to the device."""
        head, sent = np.ascontiguousarray(head), min(head.nbytes, size_bytes)
        self._context.reset()
        self._api.backend_tensor_set(self._bytes(place, sent), head.ctypes.data, 0, sent)
        self.repeat(place, sent, size_bytes)

    def repeat(self, place: Place, done: int, size_bytes: int) -> None:
        """Fill `size_bytes` with its first `done` bytes over and over."""
        while more := min(done, size_bytes - done):
            self.copy(place.after(done), place, more)
            done += more

    def copy(self, to: Place, source: Place, size_bytes: int) -> None:
        self._context.reset()
        self._api.backend_tensor_copy(self._bytes(source, size_bytes), self._bytes(to, size_bytes))

    def read(self, place: Place, count: int, dtype: Any, offset: int = 0) -> NDArray[Any]:
        values = np.empty(count, dtype)
        self._context.reset()
        whole = self._bytes(place, offset + values.nbytes)
        self._api.backend_tensor_get(whole, values.ctypes.data, offset, values.nbytes)
        return values

    def _bytes(self, place: Place, size_bytes: int) -> int:
        return self._context.tensor("i8", (size_bytes,), place)

    def _grow(self, sizes: Mapping[str, int]) -> None:
        for name, size_bytes in sizes.items():
            if name in self._buffers and self._buffers[name][1] < size_bytes:
                self._free(name)
            if name not in self._buffers:
                self._buffers[name] = self.allocate(size_bytes), size_bytes

    def _free(self, name: str) -> None:
        self._api.backend_buffer_free(self._buffers.pop(name)[0].buffer)
