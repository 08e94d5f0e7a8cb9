"""`batched_matmul`: c[i] = a[i] @ b[i].T for many small matrices, from int8 to int32 or from f16 to f16."""

from .operands import arrays, inputs, problem_of, reference
from .operands import tolerance as TOLERANCE
from .plans import plan

__all__ = ["BATCHED", "TOLERANCE", "arrays", "inputs", "plan", "problem_of", "reference"]

BATCHED = ("a", "b", "c")
