"""NumPy arrays and PyTorch tensors behind one set of functions. PyTorch is used only once it is imported."""

import copy
import dataclasses
import sys
from collections.abc import Callable, Iterable
from itertools import filterfalse
from typing import Any, TypeAlias

import numpy as np

from autotune.runners.bench.verification import POISON

# A NumPy array or a PyTorch tensor.
Array: TypeAlias = Any
_GUARD_BYTES = 128 << 10
# A copy keeps its original's address modulo this, since kernels are specialised for alignment.
_ALIGNMENT = 256


def is_tensor(value: object) -> bool:
    """Return whether the value is a dense tensor. Other subclasses, such as masks, hold no plain data."""
    torch = sys.modules.get("torch")
    if torch is None or type(value) not in (torch.Tensor, torch.nn.Parameter):
        return False
    tensor: Array = value
    return tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized)


def is_array(value: object) -> bool:
    return is_tensor(value) or (type(value) is np.ndarray and not value.dtype.hasobject)


def is_on_gpu(array: Array) -> bool:
    return getattr(array, "is_cuda", False)


def library_of(array: Array) -> Any:
    return np if isinstance(array, np.ndarray | np.generic) else sys.modules["torch"]


def type_name(array: Array) -> str:
    return str(array.dtype).removeprefix("torch.")


def address_of(array: Array) -> int:
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr()


def map_leaves(function: Callable[[str, Any], Any], value: Any, name: str = "") -> Any:
    """Return nested tuples, lists, dicts and dataclasses with each leaf set to `function(name, leaf)`."""
    if type(value) is dict:
        return {key: map_leaves(function, each, str(key)) for key, each in value.items()}
    if isinstance(value, tuple | list):
        items = [map_leaves(function, each, f"{name}[{at}]") for at, each in enumerate(value)]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = copy.copy(value)
        for key in (each.name for each in dataclasses.fields(value)):
            object.__setattr__(value, key, map_leaves(function, getattr(value, key), f"{name}.{key}"))
        return value
    return function(name, value)


def leaves(value: Any, name: str = "") -> list[tuple[str, Any]]:
    found: list[tuple[str, Any]] = []

    def note(name: str, leaf: Any) -> Any:
        found.append((name, leaf))
        return leaf

    map_leaves(note, value, name)
    return found


def layout_of(array: Array) -> tuple[Any, ...]:
    return array.dtype, array.shape, array.strides if isinstance(array, np.ndarray) else array.stride()


def bytes_of(array: Array) -> Array:
    """Return a view of the memory from the first element to the last. Strides must not be negative."""
    _, shape, strides = layout_of(array)
    last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if isinstance(array, np.ndarray):
        first = np.lib.stride_tricks.as_strided(array, (1,), (array.itemsize,)).view(np.uint8)
        return np.lib.stride_tricks.as_strided(first, (last + array.itemsize,), (1,))
    torch, size = library_of(array), array.element_size()
    view = torch.empty(0, dtype=torch.uint8, device=array.device)
    return view.set_(array.untyped_storage(), array.storage_offset() * size, ((last + 1) * size,))


def same_bytes(one: Array, other: Array) -> bool:
    library = library_of(one)
    if not (len(one) | address_of(one) | address_of(other)) % 8:
        one, other = one.view(library.int64), other.view(library.int64)
    return bool(np.array_equal(one, other) if library is np else one.equal(other))


def widened(array: Array) -> Array:
    """Return a copy in a type that has arithmetic, and is at least as precise."""
    library, name = library_of(array), type_name(array)
    narrow_float = "float" in name and array.dtype.itemsize <= 4
    wide = library.complex128 if "complex" in name else library.float32 if narrow_float else library.float64
    return np.array(array, wide) if library is np else array.detach().to(wide, copy=True)


def cast_like(values: Array, like: Array) -> Array:
    return values.astype(like.dtype) if isinstance(like, np.ndarray) else values.to(like.dtype)


class Guarded:
    """New memory with the layout of an array, between two guard zones. `data` is the bytes of `array`."""

    def __init__(self, like: Array) -> None:
        library, size = library_of(like), len(bytes_of(like))
        total = size + 2 * _GUARD_BYTES + _ALIGNMENT
        if library is np:
            self._memory = np.ndarray(total, np.uint8)
        else:
            self._memory = library.empty(total, dtype=library.uint8, device=like.device)
        start = _GUARD_BYTES + (address_of(like) - address_of(self._memory)) % _ALIGNMENT
        self.data = self._memory[start : start + size]
        self.guards = self._memory[:start], self._memory[start + size :]
        dtype, shape, strides = layout_of(like)
        if library is np:
            self.array: Array = np.ndarray(shape, dtype, self.data, strides=strides)
        else:
            self.array = self.data.view(dtype).as_strided(shape, strides).detach()
            self.array.requires_grad_(like.requires_grad)
        self.restore_guards()

    def restore_guards(self) -> None:
        for guard in self.guards:
            guard[:] = POISON

    def broken_guards(self) -> dict[str, bool]:
        before, after = (int(guard.min()) != POISON for guard in self.guards)
        return {"before": before, "after": after}

    def is_breached(self) -> bool:
        """Return whether a write has reached the outer half of a guard zone, and so may have gone beyond."""
        (before, after), half = self.guards, _GUARD_BYTES // 2
        return min(int(before[:half].min()), int(after[half:].min())) != POISON

    def contains(self, array: Array) -> bool:
        return 0 <= address_of(array) - address_of(self._memory) < len(self._memory)


def are_guards_intact(blocks: Iterable[Guarded]) -> bool:
    """Check many blocks' guard zones with one wait for the GPU."""
    guards = [guard for block in blocks for guard in block.guards]
    on_gpu = [each for each in guards if is_on_gpu(each)]
    joined = [library_of(on_gpu[0]).cat(on_gpu)] if on_gpu else []
    return all(int(each.min()) == POISON for each in (*joined, *filterfalse(is_on_gpu, guards)))
