"""The verdict on a variant's outputs."""

import math

POISON = 0xFF  # NaN in every float type, and -1 in an integer
GUARD_BYTES = 256
# One value may be this many times the tolerance off. Without it, a few wrong values would drown in the mean.
PEAK_ALLOWANCE = 200


def output_fault(name: str, mean: float, peak: float, tolerance: float) -> str:
    """Return what is wrong with an output, or nothing, given its mean and largest normalised square error."""
    if not math.isfinite(mean):
        return f"{name} has values that were not written or are not finite"
    if mean > tolerance:
        return f"{name} has a normalised mean square error of {mean:.3g}, over {tolerance:g}"
    if not peak <= tolerance * PEAK_ALLOWANCE:
        return f"one value of {name} has a normalised square error of {peak:.3g}"
    return ""
