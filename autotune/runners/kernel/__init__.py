"""The runner for kernel sources: a family's plans, compiled and timed on a device."""

from autotune.runners.protocol import Runner
from autotune.space.model import Space


def open_runner(space: Space, device: str | None) -> Runner:
    # Imported here so that worker processes, which import this package, start quickly.
    from autotune.runners.kernel.runner import KernelRunner

    return KernelRunner(space, device)
