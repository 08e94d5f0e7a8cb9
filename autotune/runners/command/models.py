"""`--model` for a command that runs the model itself."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.expr import parse
from autotune.results.ggml_types import tensor_type
from autotune.results.model import POOLED_MODEL
from autotune.runners.command.options import recipe_of
from autotune.space.layers import read_layers
from autotune.space.model import AxisSpec, Space, VariantSpec

_LATER_PART = re.compile(r"-(?!00001)\d{5}-of-\d{5}\.gguf$")


def with_model(space: Space, model: Path | None) -> tuple[Space, Path | None]:
    """Keep the model for the commands if one of them has `{model}`, and otherwise hand it back."""
    # A space may get all its variants later, from `--variant` or `--source`.
    variants = space.variants or (VariantSpec("of any build", {}, parse("True")),)
    placeholders = (recipe_of(space, each).names - {*space.axis_names, *each.params} for each in variants)
    if any("model" in names for names in placeholders):
        return _assign_models(space, model), None
    return space, model


def _assign_models(space: Space, given: Path | None) -> Space:
    """Return the space with a value of `type` for each GGUF file in `given`, a file or a folder."""
    if given is None:
        raise AutotuneError(f"{space.name} runs a model. Add --model X.gguf, or a folder of such files.")
    if not any((axis.name, axis.kind) == ("type", "category") for axis in space.axes):
        raise AutotuneError(f"{space.path}: a command with {{model}} needs a category axis called type.")
    files = [given]
    if given.is_dir():
        files = [each for each in sorted(given.glob("*.gguf")) if not _LATER_PART.search(each.name)]
    if not files:
        raise AutotuneError(f"{given}: there is no .gguf file in it.")
    types = {file: _main_type(file) for file in files}
    firsts = {name: file for file, name in reversed(types.items())}
    models = {name: firsts[name] for name in types.values()}
    axes = [replace(each, values=tuple(models)) if each.name == "type" else each for each in space.axes]
    workload = space.workload
    if len(models) < len(files):
        # Models of one type are timed apart. A fit pools them, as a rule cannot ask which model it serves.
        models |= {file.name: file for file in files}
        axes.append(AxisSpec(POOLED_MODEL, "category", tuple(file.name for file in files)))
        pairs = [{"type": name, POOLED_MODEL: file.name} for file, name in types.items()]
        workload = tuple(
            replace(entry, cases=tuple({**case, **pair} for case in entry.cases for pair in pairs))
            for entry in workload
        )
    runner = {**space.runner, "models": {name: str(file.absolute()) for name, file in models.items()}}
    return replace(space, axes=tuple(axes), workload=workload, runner=runner)


def _main_type(file: Path) -> str:
    """Return the type of most of the weights that a token is multiplied by."""
    weights: Counter[str] = Counter()
    for (name, m, k), count in read_layers(file).items():
        weights[tensor_type(name) or name] += m * k * count
    return weights.most_common(1)[0][0]
