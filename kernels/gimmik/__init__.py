"""c[m, n] = a[m, k] @ b[k, n] + beta * c for a constant `a`, by GiMMiK's kernels or BLAS."""

from autotune.family import Gemm, Launch, Params, Plan, Problem, Target

from .generators import generated
from .operands import TOLERANCE, arrays, inputs, reference

__all__ = ["TOLERANCE", "arrays", "inputs", "plan", "reference"]


def plan(problem: Problem, params: Params, target: Target) -> Plan:
    m, n, k, dtype = (problem[name] for name in ("m", "n", "k", "dtype"))
    if "kernel" not in params:
        return Plan([Gemm("b", "a", "c", n, m, k, dtype, dtype, beta=problem["beta"], a_by_rows=False)])
    kernel, arguments, geometry = generated(problem, params["kernel"], target)
    values = {"n": n, "ldb": n, "ldc": n, "b": "b", "c": "c"}
    return Plan([Launch(kernel, [values[name] for name in arguments], **geometry)])
