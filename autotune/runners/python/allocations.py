"""Giving the memory that a user's function allocates a known content, and guard zones.

An allocator hands back the block that the last variant filled with the right answer. A kernel that writes
only part of its output would pass on that.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any
from unittest.mock import patch

import numpy as np

from autotune.runners.python.arrays import Array, Guarded, is_array

# Listed memory cannot be freed, so only the latest allocations are listed.
_MOST_LISTED = 128


@contextmanager
def guarded_allocations(fill: int) -> Iterator[deque[Guarded]]:
    """Make `empty` and its relatives return guarded memory full of the byte `fill`, and list that memory."""
    made, active = deque[Guarded](maxlen=_MOST_LISTED), True

    def guarded(array: Array) -> Array:
        if not (active and is_array(array)) or 0 in array.shape or getattr(array, "is_meta", False):
            return array
        made.append(block := Guarded(array))
        block.data[:] = fill
        return block.array

    def replacing(allocate: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *arguments, **keywords: guarded(allocate(*arguments, **keywords))

    with ExitStack() as stack:
        if "torch" in sys.modules:
            stack.enter_context(_torch_mode()(guarded))
        # Numba compiles calls of these functions, and must find the originals.
        if "numba" not in sys.modules:
            stack.enter_context(
                patch.multiple(np, empty=replacing(np.empty), empty_like=replacing(np.empty_like))
            )
        try:
            yield made
        finally:
            # A module that was imported meanwhile may have kept the patched functions.
            active = False


@cache
def _torch_mode() -> Any:
    torch: Any = sys.modules["torch"]
    allocators = {torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty}

    class GuardedAllocations(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __init__(self, guarded: Callable[[Array], Array]) -> None:
            super().__init__()
            self._guarded = guarded

        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = function(*args, **(kwargs or {}))
            if torch.compiler.is_compiling() or function not in allocators:
                return result
            return self._guarded(result)

    return GuardedAllocations
