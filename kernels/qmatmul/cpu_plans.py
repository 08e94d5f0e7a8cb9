"""The calls that each CPU variant of `qmatmul` makes."""

from pathlib import Path

import numpy as np

from autotune.family import Gemm, Kernel, Launch, Params, Plan, Problem, Target

from .operands import element_types
from .quants import typed_kernel

_SOURCES = Path(__file__).parent / "cpu"
_PANEL_ROWS = 16
# sizeof(Group) and sizeof(Activations): 32 bytes and two floats.
_GROUP_BYTES = 40


def _int8(problem: Problem, params: Params, target: Target) -> Plan:
    m, k, n = problem["m"], problem["k"], problem["n"]
    defines = {"AVX2": params["avx2"], "PANEL_ROWS": _PANEL_ROWS}
    scratch = {"q": n * k // 32 * _GROUP_BYTES}
    if params["kernel"] == "tiled":
        scratch["panel"] = _PANEL_ROWS * k // 32 * _GROUP_BYTES
    quantise, product = (
        typed_kernel(_SOURCES / "int8.c", entry, problem["type"], ELEMENT=dtype.upper(), **defines)
        for entry, dtype in zip(("quantise", params["kernel"]), element_types(problem), strict=True)
    )
    panel = ["panel"] if "panel" in scratch else []
    return Plan(
        [
            Launch(quantise, ["x", "q", np.int64(n * k // 32)]),
            Launch(product, ["w", "q", "y", *panel, m, k, n]),
        ],
        scratch,
    )


def _blas(problem: Problem, params: Params, target: Target) -> Plan:
    m, k, n = problem["m"], problem["k"], problem["n"]
    dequantise = typed_kernel(_SOURCES / "dequantise.c", "dequantise", problem["type"])
    steps: list[Launch | Gemm] = [Launch(dequantise, ["w", "wide_w", np.int64(m * k // 32)])]
    scratch = {"wide_w": 4 * m * k}

    def conversion(entry: str, dtype: str, source: str, to: str, count: int) -> Launch:
        kernel = Kernel(_SOURCES / "convert.c", entry, {"ELEMENT": dtype.upper()})
        return Launch(kernel, [source, to, np.int64(count)])

    x_type, y_type = element_types(problem)
    x, y = "x" if x_type == "float32" else "wide_x", "y" if y_type == "float32" else "wide_y"
    if x != "x":
        steps.append(conversion("widen", x_type, "x", x, n * k))
        scratch[x] = 4 * n * k
    steps.append(Gemm("wide_w", x, y, m, n, k, "float32"))
    if y != "y":
        steps.append(conversion("narrow", y_type, y, "y", n * m))
        scratch[y] = 4 * n * m
    return Plan(steps, scratch)


PLANS = {"matvec": _int8, "tiled": _int8, "blas": _blas}
