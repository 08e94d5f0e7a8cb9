"""Sending functions and Triton's kernels to a worker, also from a script or a notebook.

The bytes pass between the processes of one sweep, and are never stored.
"""

import inspect
import io
import linecache
import os
import sys
from types import FunctionType
from typing import Any

import cloudpickle

_JIT_OPTIONS = (
    "version",
    "do_not_specialize",
    "do_not_specialize_on_alignment",
    "debug",
    "noinline",
    "launch_metadata",
)


class KernelPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends a kernel as its Python function and its source file's lines, which Triton reads again.

    A worker then imports neither the module that defines the kernel, nor what that module imports.
    """

    def reducer_override(self, value: Any) -> Any:
        if is_kernel(value):
            function = value.fn
            library = sys.modules.get(function.__module__)
            if function.__module__.startswith("triton.") and vars(library).get(function.__name__) is value:
                return getattr, (library, function.__name__)
            if hasattr(value, "rewriter"):
                options = value.kwargs
            elif hasattr(value, "do_not_specialize"):
                options = {name: getattr(value, name) for name in _JIT_OPTIONS} | {"repr": value._repr}
            else:
                options = {}
            lines = inspect.findsource(function)[0]
            return _rebuilt, (type(value), function, options, lines)
        return super().reducer_override(value)


def is_kernel(value: object) -> bool:
    """Return whether the value comes from `triton.jit` or `triton.constexpr_function`."""
    bases = {each.__name__ for each in type(value).__mro__}
    return bool(bases & {"JITCallable", "JITFunction", "InterpretedFunction"})


def dumps(value: object, pickler: type[KernelPickler] = KernelPickler) -> bytes:
    pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


def _rebuilt(kind: type, function: FunctionType, options: dict[str, Any], lines: list[str]) -> Any:
    # A notebook's cell is in no file. An entry without a modification time is never checked against one.
    name = function.__code__.co_filename
    linecache.cache[name] = (sum(map(len, lines)), None, lines, name)
    if kind.__name__ == "InterpretedFunction":
        os.environ["TRITON_INTERPRET"] = "1"
    return kind(function, **options)
