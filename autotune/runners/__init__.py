"""Runners time variants: kernel sources, ggml builds, commands or recorded timings.

Another package adds one with a `RunnerPlugin` in the entry-point group `autotune.runners`.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from autotune.devices import warn_of_unused_gpu
from autotune.results.model import Status
from autotune.runners.plugin import RunnerPlugin, plugin_of, read_options
from autotune.runners.protocol import CellError, OutOfTimeError, Runner, Sample, Setup

if TYPE_CHECKING:
    from autotune.space.model import Space

__all__ = [
    "CellError",
    "OutOfTimeError",
    "Runner",
    "RunnerPlugin",
    "Sample",
    "Setup",
    "Status",
    "read_options",
]


def open_runner(space: Space, device: str | None) -> Runner:
    """Open the runner that the space names. `device` is None for the runner's default."""
    read_options(space)
    runner = plugin_of(space).open(space, device)
    if device is None and not (runner.setup.recorded or plugin_of(space).compiles_kernels):
        warn_of_unused_gpu(runner.setup.arch)
    return runner


def with_axes(space: Space, names: Collection[str]) -> Space:
    return plugin_of(space).with_axes(space, names)


def with_builds(space: Space, builds: Mapping[str, Path]) -> Space:
    return plugin_of(space).with_builds(space, builds)


def with_model(space: Space, model: Path | None) -> tuple[Space, Path | None]:
    return plugin_of(space).with_model(space, model)


def refuse_unsteered(space: Space, device: str | None) -> None:
    plugin_of(space).check_device(space, device)
