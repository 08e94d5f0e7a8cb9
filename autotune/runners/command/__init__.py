"""The runner for any benchmark command that reports a time."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from autotune.errors import AutotuneError

if TYPE_CHECKING:
    from autotune.runners.protocol import Runner
    from autotune.space.model import Space

# The imports are inside the functions so that worker processes, which import this package, start quickly.


def open_runner(space: Space, device: str | None) -> Runner:
    from autotune.runners.command.runner import CommandRunner

    return CommandRunner(space, device)


def with_builds(space: Space, builds: Mapping[str, Path]) -> Space:
    from autotune.runners.builds import assign_builds
    from autotune.runners.command.options import options_of, recipe_of

    without = [each.name for each in space.variants if "build" not in recipe_of(space, each).names]
    return assign_builds(space, options_of(space), builds, without)


def refuse_unsteered(space: Space, device: str | None) -> None:
    from autotune.runners.command.hardware import Hardware
    from autotune.runners.command.options import recipe_of

    for each in space.variants if int(Hardware("", "", device or "").index) else ():
        if not {"device", "device_index"} & recipe_of(space, each).names:
            raise AutotuneError(
                f"the command of {each.name} has neither {{device}} nor {{device_index}}, so it would not "
                f"run on {device}."
            )


def with_model(space: Space, model: Path | None) -> tuple[Space, Path | None]:
    from autotune.runners.command.models import assign_models
    from autotune.runners.command.options import recipe_of

    if any(
        "model" in recipe_of(space, each).names - {*space.axis_names, *each.params} for each in space.variants
    ):
        return assign_models(space, model), None
    return space, model
