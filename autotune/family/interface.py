"""The values that a family's functions take and return."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Problem: TypeAlias = Mapping[str, Any]
Params: TypeAlias = Mapping[str, Any]

_GEMM_RESULTS = {
    "float16": ("float16", "float32"),
    "float32": ("float32",),
    "float64": ("float64",),
    "int8": ("int32",),
}


@dataclass(frozen=True)
class Array:
    """A contiguous row-major operand. "weights" is an input timed cold; "inout" is updated in place."""

    shape: tuple[int, ...]
    dtype: str
    role: Literal["weights", "input", "output", "inout"] = "input"

    @property
    def is_read(self) -> bool:
        return self.role != "output"

    @property
    def is_written(self) -> bool:
        return self.role in ("output", "inout")

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True, eq=False)
class Pooled:
    """The matrix `pool[rows][:, columns]`, which a GPU builds and compares without the host.

    It can also stand for an array of more dimensions, whose leading ones together are its rows.
    """

    pool: NDArray[Any]
    rows: NDArray[np.integer]
    columns: NDArray[np.integer] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.pool.shape[1] if self.columns is None else len(self.columns)

    def expand(self) -> NDArray[Any]:
        """The whole matrix."""
        return np.take(self.pool if self.columns is None else self.pool[:, self.columns], self.rows, axis=0)


@dataclass(frozen=True)
class Kernel:
    """A function in a source file. A macro that is used in `#include MACRO` names a header."""

    source: Path
    entry: str
    defines: Mapping[str, bool | int | float | str] = field(default_factory=dict)
    wave_size: int | None = None
    # The text of headers that are made at run time, by the name in `#include "NAME"`.
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Launch:
    """One call of a kernel. A CPU ignores `grid`, `block` and `shared_bytes`.

    An argument is the name of an array or of scratch memory (a pointer), an int (C `int`), a float
    (C `float`) or a NumPy scalar (its own type).
    """

    kernel: Kernel
    arguments: Sequence[Any]
    grid: tuple[int, ...] = (1,)
    block: tuple[int, ...] = (1,)
    shared_bytes: int = 0
    # It may start before the step before it ends, where the GPU allows. See kernels/extensions.h.
    overlap: bool = False


@dataclass(frozen=True)
class Gemm:
    """c[n, m] = b[n, k] @ a[m, k].T + beta * c by BLAS, for `batch` products that lie end to end.

    a and b are in `dtype` and c in `result`. Without `a_by_rows`, a is stored as a[k, m], so c = b @ a.
    """

    a: str
    b: str
    c: str
    m: int
    n: int
    k: int
    dtype: Literal["float16", "float32", "float64", "int8"]
    result: Literal["float16", "float32", "float64", "int32"] = "float32"
    batch: int = 1
    beta: float = 0.0
    a_by_rows: bool = True

    def __post_init__(self) -> None:
        if self.result not in _GEMM_RESULTS.get(self.dtype, ()):
            known = ", ".join(
                f"{given} to {' or '.join(results)}" for given, results in _GEMM_RESULTS.items()
            )
            raise ValueError(f"BLAS cannot multiply {self.dtype} to {self.result}. It has {known}")


@dataclass(frozen=True)
class Plan:
    """All the work of one variant on one problem, and the bytes of scratch memory it needs by name."""

    steps: Sequence[Launch | Gemm]
    scratch: Mapping[str, int] = field(default_factory=dict)

    @property
    def kernels(self) -> list[Kernel]:
        return [step.kernel for step in self.steps if isinstance(step, Launch)]
