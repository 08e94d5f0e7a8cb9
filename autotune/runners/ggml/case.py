"""One problem as tensors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Operand:
    type: str
    # In ggml's order, with the length of a row first.
    shape: tuple[int, ...]
    # The first bytes, which repeat to the end.
    head: NDArray[Any]

    @property
    def values(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Case:
    # What a model holds and must be cold. Every node reads a copy of its own.
    weights: tuple[Operand, ...]
    inputs: tuple[Operand, ...]
    # Given a `Context`, the weights and the inputs, gives the output tensor.
    node: Callable[..., int]
    # The first rows of the output, which repeat until there are `rows`.
    expected: NDArray[Any]
    rows: int
    # How much of the weights one node reads.
    share_read: float = 1.0
    # How many products are summed for one output, if the backend may sum them in f16.
    terms: int = 0

    @cached_property
    def mean_square(self) -> float:
        return float(np.mean(np.square(self.expected[:, :4096]), dtype=np.float64))
