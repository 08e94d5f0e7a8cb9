"""The `[runner]` table of a Python space."""

from typing import Annotated

from pydantic import Field

from autotune.runners.plugin import read_options
from autotune.space.model import Space
from autotune.space.schema import Section


class Options(Section):
    # A Python file, relative to the space file. `tune_triton` gives a pickled object in place of a module.
    module: str | bytes
    # The variant whose results count as right, in place of the module's `reference`.
    trusted: str | None = None
    # The largest normalised mean square error. By default it follows the least precise type in the problem.
    tolerance: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    # The arguments that a variant may overwrite with anything.
    scratch: list[str] = Field(default_factory=list)


def shared_paths(space: Space) -> dict[str, str]:
    module = read_options(space).module
    return {"runner.module": module} if isinstance(module, str) else {}
