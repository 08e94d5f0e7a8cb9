"""Trying each BLAS library once, since rocBLAS ends the process where it lacks the files for an arch."""

from collections.abc import Callable

from autotune.devices import DEVICES
from autotune.devices.protocol import Device, Product, Target
from autotune.family import Gemm, Plan
from autotune.results.model import Status
from autotune.runners.protocol import CellError

# A library's first call loads its kernels, which takes far longer than a variant may.
PROBE_LIMIT_S = 120
_SIDE = 64


def multiply_once(device: Device, library: str) -> None:
    """Run one small product. Call this in a worker."""
    size_bytes = 2 * _SIDE**2
    start = device.allocate(3 * size_bytes)
    try:
        device.fill(start, 0, 3 * size_bytes)
        product = Product(_SIDE, _SIDE, _SIDE, "float16", "float16", library=library)
        device.gemm(start, start + size_bytes, start + 2 * size_bytes, product)()
        device.synchronize()
    finally:
        device.free(start)


def describe_failure(name: str, error: CellError) -> str:
    """Return one line with the cause and the fix."""
    if error.status not in (Status.CRASHED, Status.TIMEOUT):
        return error.detail
    lines = error.detail.splitlines() or [""]
    cause = next((line for line in lines if "error" in line.lower()), lines[0])
    return (
        f"{name} fails on this card ({cause}), so the variants that call it are left out. "
        "Install a build of it that has kernels for this arch."
    )


class BlasProbe:
    """Remembers which libraries work. `multiply(library, deadline=...)` may raise `CellError`."""

    def __init__(self, target: Target, multiply: Callable[..., None]) -> None:
        self._untried, self._multiply = dict(DEVICES.get(target.kind).fragile_blas), multiply
        self._failures: dict[str, CellError] = {}

    def failure_of(self, plan: Plan, deadline: float) -> CellError | None:
        """Return the error of a library that the plan calls and that does not work."""
        for library in (step.library for step in plan.steps if isinstance(step, Gemm)):
            if name := self._untried.get(library):
                try:
                    self._multiply(library, deadline=deadline)
                except CellError as error:
                    if error.status == Status.OUT_OF_MEMORY:
                        return error
                    self._failures[library] = CellError(Status.COMPILE_ERROR, describe_failure(name, error))
                del self._untried[library]
            if library in self._failures:
                return self._failures[library]
        return None
