"""The `[runner]` table of a ggml space, and its variants' `params`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from autotune.errors import AutotuneError
from autotune.runners.builds import BuildOptions, BuildParams, assign_builds
from autotune.runners.ggml.operations import OPERATIONS
from autotune.runners.plugin import read_options
from autotune.space.model import Space, VariantSpec
from autotune.space.schema import validated

_Threads = Annotated[int, Field(ge=1, le=512)]


class Options(BuildOptions):
    operation: Literal["MUL_MAT", "MUL_MAT_ID", "FLASH_ATTN_EXT"] = "MUL_MAT"
    # The largest normalised mean square error. By default it follows from how the device sums.
    tolerance: Annotated[float, Field(gt=0, lt=1)] | None = None
    threads: _Threads | None = None


class Params(BuildParams):
    device: str | None = None
    env: dict[str, str] = Field(default_factory=dict)
    threads: _Threads | None = None
    # What the backend must report having been compiled with, such as FORCE_CUBLAS.
    features: list[str] = Field(default_factory=list)
    # Run an operation even where the backend declines it.
    force: bool = False


def options_of(space: Space) -> Options:
    options: Options = read_options(space)
    wanted = {"type": "category"} | dict.fromkeys(OPERATIONS[options.operation].sizes, "int")
    if {axis.name: axis.kind for axis in space.axes} != wanted:
        listed = ", ".join(f"{name} ({kind})" for name, kind in wanted.items())
        raise AutotuneError(f"{space.path}: axes: {options.operation} has exactly the axes {listed}.")
    for variant in space.variants:
        params_of(space, variant)
    return options


def with_builds(space: Space, builds: Mapping[str, Path]) -> Space:
    return assign_builds(space, options_of(space), builds)


def params_of(space: Space, variant: VariantSpec) -> Params:
    try:
        return validated(Params, variant.params, "params")
    except AutotuneError as error:
        raise AutotuneError(f"{space.path}: variant {variant.name}: {error}") from error
