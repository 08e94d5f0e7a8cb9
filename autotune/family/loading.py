"""Importing a family from its path, and turning its mistakes into messages."""

import hashlib
import importlib.util
import math
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.devices.protocol import Target
from autotune.errors import AutotuneError, suggest
from autotune.family.interface import Array, Launch, Params, Plan, Pooled, Problem
from autotune.table.values import problem_text

_DEFAULT_TOLERANCE = 1e-6
# The families that this process has imported, by the name of their module.
_PATHS: dict[str, Path] = {}


def family_holding(function: Callable[..., Any]) -> Path | None:
    return _PATHS.get(function.__module__.partition(".")[0])


class Family:
    """A Python file or package with `arrays`, `inputs`, `reference` and `plan`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        entry = path / "__init__.py" if path.is_dir() else path
        files = sorted(path.rglob("*.py")) if path.is_dir() else [path]
        if not entry.is_file() or entry.suffix != ".py":
            raise AutotuneError(f"{path}: no such family. Name a Python file, or a folder with __init__.py.")
        self.digest = hashlib.sha256(b"\0".join(each.read_bytes() for each in files)).hexdigest()
        name = "autotune_family_" + hashlib.sha256(f"{path}{self.digest}".encode()).hexdigest()[:16]
        if name not in sys.modules:
            spec = importlib.util.spec_from_file_location(name, entry)
            assert spec and spec.loader
            sys.modules[name] = importlib.util.module_from_spec(spec)
            try:
                with self._blaming("cannot be imported"):
                    spec.loader.exec_module(sys.modules[name])
            except AutotuneError:
                del sys.modules[name]
                raise
        self._module, _PATHS[name] = sys.modules[name], path
        for function in ("arrays", "inputs", "reference", "plan"):
            if not callable(getattr(self._module, function, None)):
                raise AutotuneError(f"{entry}: a family needs a function `{function}`.")

    def tolerance(self, problem: Problem) -> float:
        with self._blaming("TOLERANCE is no number", problem):
            given = getattr(self._module, "TOLERANCE", _DEFAULT_TOLERANCE)
            return float(given(problem) if callable(given) else given)

    def arrays(self, problem: Problem) -> dict[str, Array]:
        with self._blaming("arrays() failed", problem):
            arrays = dict(self._module.arrays(problem))
            for name, array in arrays.items():
                if (
                    array.role not in ("weights", "input", "output", "inout")
                    or min(*array.shape, array.size_bytes) < 1
                ):
                    raise ValueError(
                        f"{name} needs positive sizes and the role weights, input, output or inout"
                    )
            if not any(array.is_written for array in arrays.values()):
                raise ValueError("no array has the role output")
            return arrays

    def inputs(self, problem: Problem) -> dict[str, NDArray[Any] | Pooled]:
        with self._blaming("inputs() failed", problem):
            return self._conforming(problem, self._module.inputs(problem), outputs=False)

    def reference(self, problem: Problem, inputs: Mapping[str, Any]) -> dict[str, NDArray[Any] | Pooled]:
        with self._blaming("reference() failed", problem):
            return self._conforming(problem, self._module.reference(problem, inputs), outputs=True)

    def plan(self, problem: Problem, params: Params, target: Target) -> Plan:
        with self._blaming("plan() failed", problem):
            plan: Plan = self._module.plan(problem, params, target)
            known = {*self._module.arrays(problem), *plan.scratch}
            for step in plan.steps:
                for each in step.arguments if isinstance(step, Launch) else (step.a, step.b, step.c):
                    if isinstance(each, str) and each not in known:
                        raise ValueError(f"there is no array or scratch {each!r}. {suggest(each, known)}")
                    if not isinstance(each, str | int | float | np.number):
                        raise ValueError(f"{each!r} is neither a name nor a number")
                    if isinstance(each, int) and not -(2**31) <= each < 2**31:
                        raise ValueError(f"{each} does not fit in a C int; pass np.int64")
            return plan

    def problem_of(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
        """The axis values that the inputs' shapes reveal."""
        with self._blaming("problem_of() failed"):
            return dict(self._module.problem_of(shapes)) if hasattr(self._module, "problem_of") else {}

    def _conforming(self, problem: Problem, given: Mapping[str, Any], *, outputs: bool) -> dict[str, Any]:
        wanted = {
            name: each
            for name, each in self.arrays(problem).items()
            if (each.is_written if outputs else each.is_read)
        }
        if given.keys() != wanted.keys():
            raise ValueError(f"it must return {', '.join(wanted)}")
        for name, array in wanted.items():
            values = given[name].pool if isinstance(given[name], Pooled) else given[name]
            shapes = [tuple(array.shape)]
            if isinstance(given[name], Pooled):
                shapes += [
                    (math.prod(array.shape[:at]), math.prod(array.shape[at:]))
                    for at in range(len(array.shape))
                ]
            if tuple(given[name].shape) not in shapes or not (outputs or values.dtype == array.dtype):
                raise ValueError(
                    f"{name} is {values.dtype}{list(given[name].shape)}, "
                    f"but arrays() says {array.dtype}{list(array.shape)}"
                )
            if outputs and not (np.isfinite(values).all() and values.any()):
                raise ValueError(f"{name} is all zeros or not finite, so it cannot tell right from wrong")
        return dict(given)

    @contextmanager
    def _blaming(self, what: str, problem: Problem | None = None) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except AutotuneError as error:
            raise AutotuneError(f"{problem_text(problem)}: {error}" if problem else str(error)) from error
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if Path(frame.filename).is_relative_to(self.path)]
            place = f"{ours[-1].filename}:{ours[-1].lineno}" if ours else self.path
            case = f" for {problem_text(problem)}" if problem else ""
            raise AutotuneError(f"{place}: {what}{case}: {type(error).__name__}: {error}") from error
