"""A kernel family of one's own: b = a.T."""

from pathlib import Path

import numpy as np

from autotune.family import Array, Kernel, Launch, Plan

HERE = Path(__file__).parent
TOLERANCE = 0


def arrays(problem):
    rows, columns = problem["rows"], problem["columns"]
    # "weights" is timed cold: each launch reads a copy that is not in the cache.
    return {
        "a": Array((rows, columns), "float32", "weights"),
        "b": Array((columns, rows), "float32", "output"),
    }


def inputs(problem):
    return {"a": np.random.default_rng(0).standard_normal((problem["rows"], problem["columns"]), np.float32)}


def reference(problem, given):
    return {"b": given["a"].T.astype(np.float64)}


def plan(problem, params, target):
    rows, columns, tile = problem["rows"], problem["columns"], params["tile"]
    source = HERE / ("transpose.c" if target.kind == "cpu" else "transpose.cu")
    kernel = Kernel(source, "transpose", {"TILE": tile})
    blocks = -(-rows // tile) * -(-columns // tile) if tile else -(-rows * columns // 256)
    return Plan([Launch(kernel, ["a", "b", rows, columns], grid=(blocks,), block=(256,))])


def problem_of(shapes):
    """Lets a Dispatcher read the axes off its arguments."""
    return dict(zip(("rows", "columns"), shapes["a"], strict=True))
