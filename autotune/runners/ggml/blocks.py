"""Random rows of any tensor type, together with the floats that they stand for."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.runners.ggml.api import Api
from autotune.runners.ggml.tensor_types import TensorType

# Some types take seconds to quantise a layer, so rows are put together from this many values' blocks.
_STOCK_VALUES = 1 << 15


class Blocks:
    """A stock of blocks that the build itself has quantised and dequantised."""

    def __init__(self, api: Api, tensor_type: TensorType) -> None:
        # Every random input of an operation must depend on the seed.
        self.type, self.seed = tensor_type, 0
        count = max(64, _STOCK_VALUES // tensor_type.block_values)
        size, number = count * tensor_type.block_values, tensor_type.number
        self._values = np.random.default_rng(0).uniform(-1, 1, (count, size // count)).astype(np.float32)
        self._bytes = np.zeros((count, tensor_type.block_bytes), np.uint8)
        importance = np.ones(size, np.float32)
        api.quantize_chunk(
            *(number, self._values.ctypes.data, self._bytes.ctypes.data, 0, 1, size),
            importance.ctypes.data if api.quantize_requires_imatrix(number) else None,
        )
        if to_float := api.get_type_traits(number).contents.to_float:
            to_float(self._bytes.ctypes.data, self._values.ctypes.data, size)

    def reseeded(self) -> "Blocks":
        """Return the same stock with the next seed, from which an operation makes other input values."""
        other = copy.copy(self)
        other.seed += 1
        return other

    def rows(self, count: int, length: int) -> tuple[NDArray[np.uint8], NDArray[Any]]:
        """Return the bytes of `count` rows of `length` values, and those values in float64."""
        shape = (count, length // self.type.block_values)
        picks = np.random.default_rng([self.seed, length]).integers(0, len(self._bytes), shape)
        values = self._values[picks].reshape(count, length).astype(np.float64)
        return self._bytes[picks].reshape(count, -1), values
