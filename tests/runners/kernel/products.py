"""A family that is one call of BLAS, in each form that `Gemm` has, with operands that the harness builds."""

import numpy as np

from autotune.family import Array, Gemm, Plan, Pooled

FORMS = {
    "halves": {"dtype": "float16", "result": "float16", "batch": 500},
    "bfloats": {"dtype": "bfloat16", "result": "bfloat16", "batch": 50},
    "bytes": {"dtype": "int8", "result": "int32", "batch": 500},
    "widening": {"dtype": "float16", "result": "float32", "batch": 3, "beta": -2.0, "a_by_rows": False},
    "doubles": {"dtype": "float64", "result": "float64", "m": 3001, "beta": 1.0, "a_by_rows": False},
    "singles": {"dtype": "float32", "result": "float32", "m": 3001, "a_by_rows": False},
}
# The first is right. The second leaves out the last product or row, and the third has the wrong beta.
SPACE = f"""
runner.family = "{__file__}"
axes.form = {{ kind = "category", values = {list(FORMS)} }}
variants = [
    {{ name = "right", params.fault = "" }},
    {{ name = "short", params.fault = "short" }},
    {{ name = "other_beta", params.fault = "beta" }},
]
"""


def _sizes(problem):
    return {"m": 12, "n": 7, "k": 8, "batch": 1, "beta": 0.0, "a_by_rows": True} | FORMS[problem["form"]]


def TOLERANCE(problem):
    return {"float16": 1e-6, "bfloat16": 2e-5, "float32": 1e-10, "float64": 1e-24, "int32": 0}[
        _sizes(problem)["result"]
    ]


def arrays(problem):
    s = _sizes(problem)
    a = (s["m"], s["k"]) if s["a_by_rows"] else (s["k"], s["m"])
    return {
        "a": Array((s["batch"], *a), s["dtype"]),
        "b": Array((s["batch"], s["n"], s["k"]), s["dtype"]),
        "c": Array((s["batch"], s["n"], s["m"]), s["result"], "inout" if s["beta"] else "output"),
    }


def _pooled(values):
    """Shuffled, so that the indices matter."""
    flat, random = values.reshape(-1, values.shape[-1]), np.random.default_rng(1)
    rows, columns = (random.permutation(size) for size in flat.shape)
    return Pooled(flat[rows][:, columns], np.argsort(rows), np.argsort(columns))


def inputs(problem):
    random = np.random.default_rng(0)
    return {
        name: _pooled(random.uniform(-20, 20, array.shape).astype(array.dtype))
        for name, array in arrays(problem).items()
        if array.role != "output"
    }


def reference(problem, given):
    s, shapes = _sizes(problem), arrays(problem)
    x = {name: each.expand().reshape(shapes[name].shape).astype(float) for name, each in given.items()}
    product = np.einsum("bnk,bmk->bnm" if s["a_by_rows"] else "bnk,bkm->bnm", x["b"], x["a"])
    return {"c": _pooled(product + s["beta"] * x.get("c", 0))}


def plan(problem, params, target):
    s = _sizes(problem)
    if params["fault"] == "short":
        s["batch" if s["batch"] > 1 else "n"] -= 1
    s["beta"] += params["fault"] == "beta"
    return Plan([Gemm("a", "b", "c", **s)])
