"""`attention`: softmax(q @ k.T / sqrt(head)) @ v in f16, with grouped queries and an optional causal mask."""

from .operands import arrays, inputs, problem_of, reference
from .operands import tolerance as TOLERANCE
from .plans import plan

__all__ = ["BATCHED", "TOLERANCE", "arrays", "inputs", "plan", "problem_of", "reference"]

BATCHED = ("q", "k", "v", "out")
