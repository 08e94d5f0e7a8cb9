"""Problems and operands of `batched_matmul`, and the judgement of a result against NumPy."""

import numpy as np

from autotune.space.catalogue import arch_facts
from autotune.space.conditions import Conditions
from autotune.space.loading import load_space

NAME = "batched_matmul"
SPACE = load_space(NAME)


def problem_of(type_name, m, n, k, batch):
    return {"type": type_name, "m": m, "n": n, "k": k, "batch": batch}


def variants_for(arch, problem):
    conditions, row = Conditions(SPACE, arch_facts(arch), {}), tuple(problem.values())
    return {each.name: each.params for each in SPACE.variants if conditions.admits(each, row)}


def operands(problem):
    """No two products are alike, and int8 has its whole range."""
    random = np.random.default_rng(0)
    shapes = {"a": (problem["batch"], problem["m"], problem["k"])}
    shapes["b"] = problem["batch"], problem["n"], problem["k"]
    if problem["type"] == "int8":
        return {name: random.integers(-128, 128, shape, np.int8) for name, shape in shapes.items()}
    return {name: random.standard_normal(shape).astype(np.float16) for name, shape in shapes.items()}


def is_right(c, a, b):
    """Exact for int8, and for f16 within one rounding of a sum that was kept in f32."""
    expected = np.einsum("bmk,bnk->bmn", a.astype(float), b.astype(float))
    if a.dtype == np.int8:
        return c.dtype == np.int32 and np.array_equal(c, expected)
    return c.dtype == np.float16 and np.allclose(c, expected, rtol=2**-11, atol=2e-5, equal_nan=True)
