"""Give a generated source its cache key, and make its generator picklable for the compile workers."""

import pickle
from pathlib import Path
from typing import Any

from autotune.devices.protocol import CompileError, Source
from autotune.errors import AutotuneError
from autotune.family.interface import Generated
from autotune.family.loading import Family, family_defining


class SourceGenerator:
    """Calls a source's generator. Unpickling it first imports the family that defines the generator."""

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
        family = family_defining(self._generated.write)
        return _unpickle, (family and family.path, pickle.dumps(self._generated))


def deferred_source(generated: Generated, macros: list[str], wave_size: int | None) -> Source:
    """Return a source whose text is generated later. Its key holds the family's code, and not its path."""
    module = generated.write.__module__
    if family := family_defining(generated.write):
        module = f"{family.digest} {module.removeprefix(family.module_name)}"
    text = "".join(f"{line}\n" for line in macros)
    return Source(
        generated.name, text, wave_size, f"{module}.{generated.signature}", SourceGenerator(generated)
    )


def _unpickle(family: Path | None, generated: bytes) -> SourceGenerator:
    if family is not None:
        Family(family)
    return SourceGenerator(pickle.loads(generated))
