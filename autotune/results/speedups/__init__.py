"""The plain A/B table: each variant against a base, on every problem and model, without a fit."""

from autotune.results.speedups.comparing import compare
from autotune.results.speedups.model import Comparison
