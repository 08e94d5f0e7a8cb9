"""The arrays of `batched_matmul`, random contents for them, and the reference.

Each product is drawn at random from a small pool, whose float64 results are the reference for any batch.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from autotune.errors import AutotuneError, suggest
from autotune.family import Array, Pooled, Problem

# For each type, the dtypes of the operands and of the result.
DTYPES: dict[str, tuple[Literal["int8", "float16"], Literal["int32", "float16"]]] = {
    "int8": ("int8", "int32"),
    "f16": ("float16", "float16"),
}
_SMALLEST, _LARGEST = 4, 64
_POOL_PRODUCTS = 61


def tolerance(problem: Problem) -> float:
    """Return the allowed error. Rounding the results to f16 accounts for about 4e-8."""
    return 0 if problem["type"] == "int8" else 2e-7


def arrays(problem: Problem) -> dict[str, Array]:
    m, n, k, batch = (problem[name] for name in ("m", "n", "k", "batch"))
    if problem["type"] not in DTYPES:
        raise AutotuneError(
            f"batched_matmul has no type {problem['type']!r}. {suggest(problem['type'], DTYPES)}"
        )
    if not all(_SMALLEST <= size <= _LARGEST for size in (m, n, k)):
        raise AutotuneError(f"m, n and k must be from {_SMALLEST} to {_LARGEST}.")
    if not 0 < batch < 2**31:
        raise AutotuneError("batch must be positive and fit in 31 bits.")
    given, result = DTYPES[problem["type"]]
    # Every operand is used once, so both are timed cold.
    return {
        "a": Array((batch, m, k), given, "weights"),
        "b": Array((batch, n, k), given, "weights"),
        "c": Array((batch, m, n), result, "output"),
    }


def problem_of(shapes: Mapping[str, tuple[int, ...]]) -> dict[str, int]:
    if len(shapes["a"]) != 3 or len(shapes["b"]) != 3:
        raise AutotuneError("batched_matmul takes a[batch, m, k] and b[batch, n, k].")
    batch, m, k = shapes["a"]
    return {"m": m, "n": shapes["b"][1], "k": k, "batch": batch}


def inputs(problem: Problem) -> dict[str, Pooled]:
    a, b, _ = _pools(*(problem[name] for name in ("type", "m", "n", "k")))
    drawn = _draw(problem["batch"])
    return {"a": Pooled(a, drawn), "b": Pooled(b, drawn)}


def reference(problem: Problem, given: Mapping[str, Pooled]) -> dict[str, Pooled]:
    *_, c = _pools(*(problem[name] for name in ("type", "m", "n", "k")))
    return {"c": Pooled(c, given["a"].rows)}


@lru_cache(maxsize=16)
def _draw(batch: int) -> NDArray[np.int32]:
    return (np.random.default_rng(batch).permutation(batch) % _POOL_PRODUCTS).astype(np.int32)


@lru_cache(maxsize=16)
def _pools(type_name: str, m: int, n: int, k: int) -> tuple[NDArray[Any], ...]:
    """Return the pools of a, b and c, with one matrix in each row. float64 holds int8 sums exactly."""
    random = np.random.default_rng([m, n, k])
    a, b = (
        random.integers(-128, 128, shape, np.int8)
        if type_name == "int8"
        else random.uniform(-1, 1, shape).astype(np.float16)
        for shape in ((_POOL_PRODUCTS, m, k), (_POOL_PRODUCTS, n, k))
    )
    c = a.astype(np.float64) @ b.astype(np.float64).mT
    return tuple(each.reshape(_POOL_PRODUCTS, -1) for each in (a, b, c))
