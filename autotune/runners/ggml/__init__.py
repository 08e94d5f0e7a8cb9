"""The runner for existing builds of ggml, which it drives through their public C API."""

from collections.abc import Mapping
from pathlib import Path

from autotune.runners.protocol import Runner
from autotune.space.model import Space

# The imports are inside the functions so that worker processes, which import this package, start quickly.


def open_runner(space: Space, device: str | None) -> Runner:
    from autotune.runners.ggml.runner import GgmlRunner

    return GgmlRunner(space, device)


def with_builds(space: Space, builds: Mapping[str, Path]) -> Space:
    from autotune.runners.builds import assign_builds
    from autotune.runners.ggml.options import options_of

    return assign_builds(space, options_of(space), builds)
