"""The language's `log2`, which is rounded down to a sixteenth so that integers alone can compute it.

A math library's logarithm differs between platforms in its last bit, and exports include none.
"""

import math

STEPS = 16


def log2(a: int) -> float:
    """Return the logarithm, rounded down to a sixteenth. It is 0 below 1."""
    return (pow(max(int(a), 1), STEPS).bit_length() - 1) / STEPS


def least_integer(steps: int) -> int:
    """Return the least integer whose logarithm is at least so many sixteenths."""
    below = (1 << steps) - 1
    for _ in range(STEPS.bit_length() - 1):
        below = math.isqrt(below)
    return below + 1
