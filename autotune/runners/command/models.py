"""`--model` for a command that runs the model itself."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.results.ggml_types import tensor_type
from autotune.runners.command.options import recipe_of
from autotune.space.gguf_header import read_layers
from autotune.space.model import Space

_LATER_PART = re.compile(r"-(?!00001)\d{5}-of-\d{5}\.gguf$")


def with_model(space: Space, model: Path | None) -> tuple[Space, Path | None]:
    """Keep the model for the commands if one of them has `{model}`, and otherwise hand it back."""
    placeholders = (
        recipe_of(space, each).names - {*space.axis_names, *each.params} for each in space.variants
    )
    if any("model" in names for names in placeholders):
        return _assign_models(space, model), None
    return space, model


def _assign_models(space: Space, given: Path | None) -> Space:
    """Return the space with a value of `type` for each GGUF file in `given`, a file or a folder."""
    if given is None:
        raise AutotuneError(f"{space.name} runs a model. Add --model X.gguf, or a folder with a file a type.")
    if not any((axis.name, axis.kind) == ("type", "category") for axis in space.axes):
        raise AutotuneError(f"{space.path}: a command with {{model}} needs a category axis called type.")
    files = [given]
    if given.is_dir():
        files = [each for each in sorted(given.glob("*.gguf")) if not _LATER_PART.search(each.name)]
    if not files:
        raise AutotuneError(f"{given}: there is no .gguf file in it.")
    models: dict[str, Path] = {}
    for file in files:
        if (other := models.setdefault(name := _main_type(file), file)) != file:
            raise AutotuneError(f"{other} and {file} are both mostly {name}. Keep one file for each type.")
    return replace(
        space,
        axes=tuple(
            replace(each, values=tuple(models)) if each.name == "type" else each for each in space.axes
        ),
        runner={**space.runner, "models": {name: str(file.absolute()) for name, file in models.items()}},
    )


def _main_type(file: Path) -> str:
    """Return the type of most of the weights that a token is multiplied by."""
    weights: Counter[str] = Counter()
    for (name, m, k), count in read_layers(file).items():
        weights[tensor_type(name) or name] += m * k * count
    return weights.most_common(1)[0][0]
