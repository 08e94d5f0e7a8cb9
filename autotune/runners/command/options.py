"""The `[runner]` table of a command space, and its variants' `params`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from autotune.errors import AutotuneError, suggest
from autotune.runners.builds import BuildOptions, BuildParams, assign_builds
from autotune.runners.command.placeholders import names_in
from autotune.runners.plugin import read_options
from autotune.space.model import Space, VariantSpec, scalars
from autotune.space.schema import Section, validated

_PROVIDED = ("build", "model", "scratch", "device", "device_index")
_Words = Annotated[list[str], Field(min_length=1)]


class TimeSource(Section):
    """Where a command's time comes from."""

    pattern: str | None = None
    json_path: str | None = None
    format: Literal["llama-bench", "test-backend-ops", "rocprofv3"] | None = None
    unit: Literal["s", "ms", "us", "ns", "per_s"] | None = None
    # For rocprofv3, a regular expression for the kernels that count.
    kernel: str = ""
    # A glob in the scratch folder, to read in place of the output.
    file: str | None = None
    # What to make of several times.
    take: Literal["only", "first", "last", "median", "min", "sum"] | None = None


class OptionalAxis(Section):
    """An axis that the space has only when `--set` names it."""

    kind: Literal["category", "int"]
    # Without these, a category takes any value.
    values: list[str] = Field(default_factory=list)
    # The flags that the command gets for the problems where `when` holds, with their values.
    flags: dict[str, str]
    when: str = "True"
    # The problems that exist.
    requires: str = "True"


class _Shared(Section):
    """What `[runner]` sets for all variants, and a variant's `params` for that one."""

    command: _Words | None = None
    check: _Words | None = None
    env: dict[str, str] = Field(default_factory=dict)
    time: TimeSource | None = None


class Options(BuildOptions, _Shared):
    arch: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] | None = None
    # A llama.cpp program that lists its devices.
    list_devices: _Words | None = None
    # Globs for files whose change makes a variant's times stale, in its build or else beside the space.
    watch: list[str] = Field(default_factory=list)
    # Model files by the value of the axis `pooled_model`, or else of `type`, as `--model` gives them.
    models: dict[str, str] = Field(default_factory=dict)
    optional_axes: dict[str, OptionalAxis] = Field(default_factory=dict)


class _Params(BuildParams, _Shared):
    limit_s: Annotated[float, Field(gt=0, le=86400)] | None = None


@dataclass(frozen=True)
class Recipe:
    """How to run one variant, with the placeholders still in."""

    command: tuple[str, ...]
    check: tuple[str, ...]
    env: Mapping[str, str]
    time: TimeSource
    limit_s: float
    # The parameters that placeholders can read.
    params: Mapping[str, Any]

    @property
    def words(self) -> tuple[str, ...]:
        return (*self.command, *self.check, *self.env.values())

    @property
    def names(self) -> set[str]:
        return {name for word in self.words for name in names_in(word)}


def options_of(space: Space) -> Options:
    options: Options = read_options(space)
    try:
        for glob in options.watch:
            _check_glob(glob, "runner.watch")
        if unknown := {name for word in options.list_devices or () for name in names_in(word)} - {"build"}:
            raise AutotuneError(f"runner.list_devices: it can use {{build}}, and not {{{min(unknown)}}}.")
    except AutotuneError as error:
        raise AutotuneError(f"{space.path}: {error}") from error
    return options


def with_builds(space: Space, builds: Mapping[str, Path]) -> Space:
    without = [each.name for each in space.variants if "build" not in recipe_of(space, each).names]
    return assign_builds(space, options_of(space), builds, without)


def ragged_axes(space: Space) -> list[str]:
    """Return the axes marked `between`, unless no variant has a `check` that could find it wrong."""
    has_check = any(recipe_of(space, each).check for each in space.variants)
    return [axis.name for axis in space.axes if axis.between and has_check]


def recipe_of(space: Space, variant: VariantSpec) -> Recipe:
    options = options_of(space)
    try:
        return _recipe(space, options, variant)
    except AutotuneError as error:
        raise AutotuneError(f"{space.path}: variant {variant.name}: {error}") from error


def _recipe(space: Space, options: Options, variant: VariantSpec) -> Recipe:
    free = {name: each for name, each in variant.params.items() if name not in _Params.model_fields}
    params = validated(
        _Params, {name: variant.params[name] for name in variant.params.keys() - free}, "params"
    )
    command, time = params.command or options.command, params.time or options.time
    if command is None or time is None:
        key = "command" if command is None else "time"
        raise AutotuneError(f"it has no `{key}`. Set one under [runner] or in its `params`.")
    _check_time(time)
    recipe = Recipe(
        command=tuple(command),
        check=tuple(params.check or options.check or ()),
        env=options.env | params.env,
        time=time,
        limit_s=params.limit_s or space.timing.limit_s,
        params=scalars(free),
    )
    known = {*space.axis_names, *space.features, *recipe.params, *_PROVIDED}
    for name in sorted(recipe.names - known):
        raise AutotuneError(f"{{{name}}} is no axis, feature or parameter. {suggest(name, known)}")
    read = {name for template in space.templates for name in template.requires.names} | recipe.names
    for name in sorted(free.keys() - read):
        hint = suggest(name, _Params.model_fields)
        raise AutotuneError(f"params.{name}: unknown key, and no command has {{{name}}}. {hint}")
    if any("\0" in each for each in recipe.words) or not all(
        re.fullmatch("[^=\0]+", each) for each in recipe.env
    ):
        raise AutotuneError("a command cannot hold a NUL, nor the name of a variable an =.")
    return recipe


def _check_time(time: TimeSource) -> None:
    if [time.pattern, time.json_path, time.format].count(None) != 2:
        raise AutotuneError("time: give one of `pattern`, `json_path` and `format`.")
    if (time.unit is None) != (time.format is not None):
        raise AutotuneError("time.unit: `pattern` and `json_path` need a unit, and a `format` has its own.")
    if time.kernel and time.format != "rocprofv3":
        raise AutotuneError('time.kernel: it goes with format = "rocprofv3".')
    if time.file is not None:
        _check_glob(time.file, "time.file")
    for key, text in (("pattern", time.pattern), ("kernel", time.kernel)):
        try:
            groups = re.compile(text or "").groups
        except re.error as error:
            raise AutotuneError(f"time.{key}: not a regular expression: {error}.") from error
        if key == "pattern" and text is not None and groups != 1:
            raise AutotuneError(r"time.pattern: put one group around the number, as in 'took (\S+) ms'.")


def _check_glob(glob: str, where: str) -> None:
    parts = glob.split("/")
    if glob.strip(".") == "" or not parts[0] or "{" in glob or any("**" in each != "**" for each in parts):
        raise AutotuneError(f"{where}: write a relative path or glob such as **/*.json, not {glob!r}.")
