"""`qmatmul`: y[n, m] = x[n, k] @ w[m, k].T, with w in a GGUF quant type and x and y in float32."""

from autotune.family import Params, Plan, Problem, Target

from . import cpu_plans, gpu_plans
from .operands import arrays, inputs, problem_of, reference

__all__ = ["TOLERANCE", "arrays", "inputs", "plan", "problem_of", "reference"]

TOLERANCE = 5e-4


def plan(problem: Problem, params: Params, target: Target) -> Plan:
    plans = cpu_plans.PLANS if target.kind == "cpu" else gpu_plans.PLANS
    return plans[params["kernel"]](problem, params, target)
