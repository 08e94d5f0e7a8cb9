"""How a kind of runner declares itself, and the registry of the kinds."""

from __future__ import annotations

import dataclasses
import pkgutil
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_type_hints

from autotune.errors import AutotuneError
from autotune.plugins import Registry

if TYPE_CHECKING:
    from autotune.devices.protocol import Target
    from autotune.results.model import Row
    from autotune.runners.protocol import Runner
    from autotune.space.model import Space, VariantSpec

    Hasher = Callable[[VariantSpec, Sequence[Row]], str]


def _refuse_builds(space: Space, builds: Mapping[str, Path]) -> Space:
    if builds:
        raise AutotuneError(f"--variant names a build of another program, and {space.name} runs none.")
    return space


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunnerPlugin:
    """One value of `kind` in a space's `[runner]` table. Only `name` and `open` are required."""

    name: str
    # Called with the space and the device's name, which is None for the runner's default.
    open: Callable[[Space, str | None], Runner]
    # A dataclass of the other keys of `[runner]`, or "module:Class" to import it on use.
    options: type | str | None = None
    # Returns the space with the builds that `--variant LABEL=BUILD_DIR` names, of which there may be none.
    with_builds: Callable[[Space, Mapping[str, Path]], Space] = _refuse_builds
    # Returns the space, and the model whose layers make its workload: None if the runner runs the model.
    with_model: Callable[[Space, Path | None], tuple[Space, Path | None]] = lambda space, path: (space, path)
    # Returns the space with any further axes that it can have, of those that `--set` or a table names.
    with_axes: Callable[[Space, Collection[str]], Space] = lambda space, names: space
    # Raises if the space would run on a machine's first GPU although the device is another.
    check_device: Callable[[Space, str | None], None] = lambda space, device: None
    # Returns the files and folders, by label, that each machine of a cluster needs beside the space.
    shared_paths: Callable[[Space], Mapping[str, str]] = lambda space: {}
    # Returns the axes on whose ragged sizes `tune` checks a table. By default those marked `between`.
    ragged_axes: Callable[[Space], Collection[str]] = lambda space: [e.name for e in space.axes if e.between]
    # Whether the variants are sources of a kernel family, which the tuner compiles for its own devices.
    compiles_kernels: bool = False
    # Returns the runner's `source_hash` for a device that need not be here, if it can do without one.
    hasher: Callable[[Space, Target], Hasher] | None = None
    # Whether the space times ggml or llama.cpp, so that the ggml export suits its table.
    runs_ggml: Callable[[Space], bool] = lambda space: False


RUNNERS = Registry(RunnerPlugin, "runner", "autotune.runners", "autotune.runners")


def deferred(reference: str) -> Callable[..., Any]:
    """Return a function that imports "module:name" and calls it, which keeps a declaration light."""
    return lambda *arguments: pkgutil.resolve_name(reference)(*arguments)


def plugin_of(space: Space) -> RunnerPlugin:
    """Return the declaration of the runner that the space names."""
    try:
        return RUNNERS.get(str(space.runner["kind"]))
    except AutotuneError as error:
        raise AutotuneError(f"{space.path}: runner.kind: t{str(error)[1:]}") from error


def read_options(space: Space) -> Any:
    """Return the space's `[runner]` table as its runner's `options`, or raise about its first mistake."""
    from autotune.space.schema import Section, validated

    declared = plugin_of(space).options or Section
    model = pkgutil.resolve_name(declared) if isinstance(declared, str) else declared
    keys = {key: value for key, value in space.runner.items() if key != "kind"}
    try:
        if issubclass(model, Section):
            return validated(model, keys, "runner")
        return model(**validated(_section_of(model), keys, "runner").model_dump(exclude_unset=True))
    except AutotuneError as error:
        raise AutotuneError(f"{space.path}: {error}") from error


def _section_of(options: type) -> Any:
    """Return a strict pydantic model with the fields of a dataclass."""
    from pydantic import Field, create_model

    from autotune.space.schema import Section

    hints, fields = get_type_hints(options, include_extras=True), dict[str, Any]()
    for each in dataclasses.fields(options):
        required = each.default is each.default_factory is dataclasses.MISSING
        fields[each.name] = (hints[each.name], Field() if required else None)
    return create_model(options.__name__, __base__=Section, **fields)
