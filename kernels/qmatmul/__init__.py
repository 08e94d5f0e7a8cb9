"""`qmatmul`: y[n, m] = x[n, k] @ w[m, k].T, with w in a GGUF quant type. x and y are float32, f16 or bf16."""

from autotune.family import Params, Plan, Problem, Target

from . import cpu_plans, gpu_plans
from .operands import arrays, inputs, problem_of, reference, types_of

__all__ = ["BATCHED", "TOLERANCE", "arrays", "inputs", "plan", "problem_of", "reference", "types_of"]

TOLERANCE = 5e-4
BATCHED = ("x", "y")


def plan(problem: Problem, params: Params, target: Target) -> Plan:
    plans = cpu_plans.PLANS if target.kind == "cpu" else gpu_plans.PLANS
    return plans[params["kernel"]](problem, params, target)
