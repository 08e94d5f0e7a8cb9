"""The user's functions in the worker: loading them, calling them, and naming their failures."""

import importlib.util
import inspect
import pickle
import random
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from autotune.errors import AutotuneError, suggest
from autotune.family.modules import code_digest, own_modules
from autotune.results.model import Status
from autotune.runners.protocol import CellError
from autotune.runners.python.options import Options
from autotune.space.model import VariantSpec
from autotune.table.values import problem_text

# By the name of an exception's class or of a base of it, so that neither PyTorch nor Triton is imported.
_STATUSES = {
    "OutOfResources": Status.OUT_OF_MEMORY,
    "OutOfMemoryError": Status.OUT_OF_MEMORY,
    "MemoryError": Status.OUT_OF_MEMORY,
    "CompilationError": Status.COMPILE_ERROR,
    "PTXASError": Status.COMPILE_ERROR,
    "NotImplementedError": Status.UNSUPPORTED,
}
_DETAIL_CHARACTERS = 2000


@dataclass(frozen=True)
class Arguments:
    """A call's arguments by name. The first `positional` of them are passed by position."""

    named: dict[str, Any]
    positional: int

    def passed_to(self, function: Callable[..., Any]) -> Any:
        items = list(self.named.items())
        return function(*(value for _, value in items[: self.positional]), **dict(items[self.positional :]))


class Program:
    """The module of a Python space. `digest` covers its code, and the user's code that it imports."""

    def __init__(self, space_path: Path, options: Options, trusted: VariantSpec | None) -> None:
        self._module: Any
        if isinstance(options.module, bytes):
            self.place = str(space_path)
            with self.reporting("the kernel cannot be loaded in a worker process"):
                self._module = pickle.loads(options.module)
            self.digest: str = self._module.digest
        else:
            path = (space_path.parent / Path(options.module).expanduser()).resolve()
            self.place = str(path)
            self._import(path)
            self.digest = code_digest(own_modules({path: self._module.__name__}))
        self._make = self._function("arguments", "It takes the axes by name, and returns a call's arguments.")
        if trusted:
            self.reference = self.variant(trusted.name, trusted.params)
        else:
            self.reference = self._function(
                "reference", 'Write one, or set `trusted = "VARIANT"` in [runner].'
            )
        self.reference_name = f"the trusted variant {trusted.name}" if trusted else "the reference"
        self._positions: list[str] = []
        with suppress(ValueError):
            parameters = inspect.signature(self.reference).parameters.values()
            self._positions = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]

    def variant(self, name: str, params: Mapping[str, Any]) -> Callable[..., Any]:
        """Return the variant's function with its parameters: that of `call`, of its own name, or `run`."""
        keywords = dict(params)
        called = keywords.pop("call", name if callable(getattr(self._module, name, None)) else "run")
        advice = f"The variant {name} needs a function of its own name, one that its `call` names, or `run`."
        return partial(self._function(str(called), advice), **keywords)

    def arguments(self, problem: Mapping[str, Any], device: str, seed: int) -> Arguments:
        """Make a problem's arguments. The seed makes random values the same on every visit."""
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            torch.default_generator.manual_seed(seed)
            if device != "cpu":
                torch.cuda.manual_seed(seed)
        wants_device = "device" in inspect.signature(self._make).parameters
        with self.reporting(f"arguments() failed at {problem_text(problem)}"):
            made = self._make(**({"device": device} if wants_device else {}) | dict(problem))
        if isinstance(made, dict):
            return Arguments(dict(made), 0)
        values = made if isinstance(made, tuple | list) else [made]
        names = [*self._positions, *(f"argument {at + 1}" for at in range(len(self._positions), len(values)))]
        return Arguments(dict(zip(names, values, strict=False)), len(values))

    @contextmanager
    def reporting(self, what: str) -> Iterator[None]:
        """Turn an exception into a message that ends the sweep. A lack of memory costs only the problem."""
        try:
            yield
        except (Exception, SystemExit) as error:
            failure = failure_of(error)
            if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
                raise failure from None
            frames = [e for e in traceback.extract_tb(error.__traceback__) if e.filename == self.place]
            line = f":{frames[-1].lineno}" if frames else ""
            raise AutotuneError(f"{self.place}{line}: {what}: {failure.detail}") from None

    def _import(self, path: Path) -> None:
        spec = importlib.util.spec_from_file_location(path.stem + "_" * (path.stem in sys.modules), path)
        if not (path.is_file() and spec and spec.loader):
            raise AutotuneError(
                f"{path}: no such Python file. `runner.module` is a path from the space's file."
            )
        # As for a script, the modules beside it can be imported.
        sys.path.insert(0, str(path.parent))
        self._module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        with self.reporting("it cannot be imported"):
            spec.loader.exec_module(self._module)

    def _function(self, name: str, advice: str) -> Callable[..., Any]:
        if not callable(function := getattr(self._module, name, None)):
            known = [key for key, each in vars(self._module).items() if inspect.isfunction(each)]
            raise AutotuneError(
                f"{self.place}: there is no function {name!r}. {advice} {suggest(name, known)}"
            )
        return function


def failure_of(error: BaseException) -> CellError:
    names = [each.__name__ for each in type(error).__mro__]
    status = next((_STATUSES[name] for name in names if name in _STATUSES), Status.FAILED)
    # Triton's messages quote the source first, and give the cause last.
    return CellError(status, f"{names[0]}: {str(error).strip()[-_DETAIL_CHARACTERS:]}".removesuffix(": "))
