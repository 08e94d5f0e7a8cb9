"""Carrying a generated source's recipe to the process that compiles it."""

import pickle
from pathlib import Path
from typing import Any

from autotune.devices.protocol import CompileError, Source
from autotune.errors import AutotuneError
from autotune.family.interface import Generated
from autotune.family.loading import Family, family_holding


class Recipe:
    """Calls the generator. A family's functions can be unpickled only where the family has been imported."""

    def __init__(self, generated: Generated) -> None:
        self._generated = generated

    def __call__(self) -> str:
        try:
            text = self._generated.write(*self._generated.arguments)
            if not isinstance(text, str):
                raise TypeError(f"it gave {type(text).__name__}, not text")
        except AutotuneError:
            raise
        except Exception as error:
            name = self._generated.name
            raise CompileError(f"{name} could not be generated: {type(error).__name__}: {error}") from error
        return text

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (family_holding(self._generated.write), pickle.dumps(self._generated))


def unwritten(generated: Generated, macros: list[str], wave_size: int | None) -> Source:
    """The name of a family's module holds its digest, so that an edit of the family changes the recipe."""
    text = "".join(f"{line}\n" for line in macros)
    recipe = f"{generated.write.__module__}.{generated.signature}"
    return Source(generated.name, text, wave_size, recipe, Recipe(generated))


def _restored(family: Path | None, generated: bytes) -> Recipe:
    if family is not None:
        Family(family)
    return Recipe(pickle.loads(generated))
