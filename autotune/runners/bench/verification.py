"""The verdict on what a variant left in memory. Every runner that launches kernels judges by these rules."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

POISON = 0xFF  # -1 in an integer, the lowest value in the fnuz types of fp8, and NaN in every other float
FINITE_GARBAGE = 0x3C
# One value may be this many times the tolerance off. Without it, a few wrong values would drown in the mean.
PEAK_ALLOWANCE = 200
# A tolerance is chosen for the usual inputs, so other inputs get this multiple of it, and at least the floor.
_OTHER_FACTOR, _OTHER_FLOOR = 10, 1e-4
# Sums in another order change a square error by less than this factor.
_ROUNDING_SPREAD = 10


@dataclass(frozen=True)
class Observation:
    """The state of a problem's memory after a variant has run."""

    # The mean and the largest square error of each output, over the mean square of its reference.
    errors: Mapping[str, tuple[float, float]]
    # A sentence for each input or guard zone that has changed.
    damage: tuple[str, ...] = ()
    # False if the inputs that were used have no reference. `errors` are then against that of the usual ones.
    has_reference: bool = True


def damage_to(name: str, *, before: bool, after: bool, changed: bool = False) -> tuple[str, ...]:
    """Return the sentences for `Observation.damage`, given which parts of an array's memory have changed."""
    sentences = (
        (changed, f"it changed its input {name}"),
        (before, f"it wrote before the start of {name}"),
        (after, f"it wrote past the end of {name}"),
    )
    return tuple(text for found, text in sentences if found)


def fault(seen: Observation, tolerance: float) -> str:
    """Return what is wrong, or nothing."""
    outputs = [_output_fault(name, *each, tolerance) for name, each in seen.errors.items()]
    return "; ".join(filter(None, [*(outputs if seen.has_reference else ()), *seen.damage]))


def fault_on_other_inputs(seen: Observation, first: Observation, tolerance: float) -> str:
    """Return what is wrong after a launch on the other inputs. `first` is the variant's first such launch."""
    if found := fault(seen, max(_OTHER_FACTOR * tolerance, _OTHER_FLOOR)):
        return found
    for name, (mean, _) in {} if seen.has_reference else seen.errors.items():
        # Two right results differ by at most twice the tolerance, and so do their distances to any array.
        then, now = math.sqrt(first.errors[name][0]), math.sqrt(mean)
        if math.isfinite(then) and not abs(now - then) <= 2 * math.sqrt(tolerance) + 1e-3 * max(then, 1):
            return f"{name} differs from what its first launch gave for them"
    return ""


def is_unlike(wrong: Observation, right: Observation) -> bool:
    """Return whether a launch failed by more than a right one's rounding could vary, on the same inputs."""
    return bool(wrong.damage) or any(
        not now <= _ROUNDING_SPREAD * then
        for name, errors in wrong.errors.items()
        for now, then in zip(errors, right.errors.get(name, errors), strict=True)
    )


def _output_fault(name: str, mean: float, peak: float, tolerance: float) -> str:
    if not math.isfinite(mean):
        return f"{name} has values that were not written or are not finite"
    if mean > tolerance:
        return f"{name} has a normalised mean square error of {mean:.3g}, over {tolerance:g}"
    if not peak <= tolerance * PEAK_ALLOWANCE:
        return f"one value of {name} has a normalised square error of {peak:.3g}"
    return ""
