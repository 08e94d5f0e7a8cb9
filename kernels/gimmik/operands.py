"""The arrays, their values and the reference. Wide arrays repeat a few columns in a random order."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.errors import AutotuneError
from autotune.family import Array, Pooled, Problem

_DISTINCT_COLUMNS = 251


def TOLERANCE(problem: Problem) -> float:
    """Return the allowed error: far above rounding, and far below that of the next narrower type."""
    return {"float32": 1e-10, "float64": 1e-24}[problem["dtype"]]


def arrays(problem: Problem) -> dict[str, Array]:
    m, n, k, dtype = (problem[name] for name in ("m", "n", "k", "dtype"))
    if "operator" not in problem:
        raise AutotuneError("No operator has these sizes and counts. Give its file with --operators.")
    if problem["beta"] not in (0, 1) or problem["aligned"] not in (0, 1):
        raise AutotuneError("beta and aligned are 0 or 1.")
    if problem["aligned"] and n % 2:
        raise AutotuneError("Rows of an odd length are not aligned. Add --set aligned=0.")
    return {
        "a": Array((m, k), dtype),
        "b": Array((k, n), dtype, "weights"),
        "c": Array((m, n), dtype, "inout" if problem["beta"] else "output"),
    }


def inputs(problem: Problem) -> dict[str, NDArray[Any] | Pooled]:
    random, dtype = np.random.default_rng(0), problem["dtype"]

    def wide(rows: int) -> Pooled:
        pool = random.uniform(-1, 1, (rows, _DISTINCT_COLUMNS)).astype(dtype)
        return Pooled(pool, np.arange(rows), _columns(problem["n"]))

    given = {"a": problem["operator"].matrix.astype(dtype), "b": wide(problem["k"])}
    return given | ({"c": wide(problem["m"])} if problem["beta"] else {})


def reference(problem: Problem, given: Mapping[str, Any]) -> dict[str, Pooled]:
    pool = problem["operator"].matrix @ given["b"].pool.astype(np.float64)
    if problem["beta"]:
        pool += given["c"].pool
    return {"c": Pooled(pool, np.arange(problem["m"]), given["b"].columns)}


@lru_cache(maxsize=4)
def _columns(n: int) -> NDArray[np.int32]:
    return np.random.default_rng(1).integers(_DISTINCT_COLUMNS, size=n, dtype=np.int32)
