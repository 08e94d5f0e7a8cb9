"""What is timed.

Each kind is a package with `open_runner(space, device)`. One whose variants are builds of another
program also has `with_builds(space, builds)`.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from autotune.errors import AutotuneError, suggest

# Every worker process imports this package, and some need nothing else.
if TYPE_CHECKING:
    from autotune.runners.protocol import Runner
    from autotune.space.model import Space


def open_runner(space: Space, device: str | None) -> Runner:
    """The runner that the space names. `device` is None for the runner's default."""
    return _kind(space).open_runner(space, device)


def with_builds(space: Space, builds: Mapping[str, Path]) -> Space:
    """The space with the builds that `--variant LABEL=BUILD_DIR` names, of which there may be none."""
    if hasattr(kind := _kind(space), "with_builds"):
        return kind.with_builds(space, builds)
    if builds:
        raise AutotuneError(f"--variant names a build of another program, and {space.name} runs none.")
    return space


def with_model(space: Space, model: Path | None) -> tuple[Space, Path | None]:
    """The space, and the model whose layers make its workload. A runner that runs the model keeps it."""
    return kind.with_model(space, model) if hasattr(kind := _kind(space), "with_model") else (space, model)


def refuse_unsteered(space: Space, device: str | None) -> None:
    """Raise if the space would run on a machine's first GPU although `device` is another."""
    if hasattr(kind := _kind(space), "refuse_unsteered"):
        kind.refuse_unsteered(space, device)


def _kind(space: Space) -> ModuleType:
    kind = str(space.runner["kind"])
    kinds = {module.name for module in pkgutil.iter_modules(__path__) if module.ispkg}
    if kind not in kinds:
        raise AutotuneError(f"{space.path}: runner.kind: there is no runner {kind!r}. {suggest(kind, kinds)}")
    return importlib.import_module(f"{__name__}.{kind}")
