"""A digest of the code that a kernel or a function reaches, which also works for a notebook's cells."""

import inspect
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from autotune.runners.protocol import short_hash
from autotune.runners.python.triton.pickling import is_kernel

# Their versions are in the fingerprint.
_LIBRARIES = ("triton", "torch", "numpy")


def code_digest(*roots: Any) -> str:
    """Return a digest of these functions' sources, and of the functions and constants that they name."""
    parts: list[str] = []
    seen: dict[int, Any] = {}

    def visit(value: Any) -> None:
        if isinstance(value, int | float | str) or type(value).__name__ in ("constexpr", "dtype"):
            parts.append(repr(value))
        elif id(value) not in seen:
            seen[id(value)] = value
            for each in _reached_from(value, parts):
                visit(each)

    visit(roots)
    return short_hash(parts)


def _reached_from(value: Any, parts: list[str]) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        yield from value
    elif type(value).__name__ == "Heuristics":
        yield from (*value.values.values(), value.fn)
    elif is_kernel(value):
        yield from (value.fn, *getattr(value, "do_not_specialize", ()))
    elif isinstance(value, FunctionType) and str(value.__module__).partition(".")[0] not in _LIBRARIES:
        source = value.__code__.co_code.hex()
        with suppress(OSError):
            source = textwrap.dedent(inspect.getsource(value))
        # The decorators hold the configurations, and adding one must not discard the others' times.
        parts.append(source[max(source.find(f"def {value.__name__}("), 0) :])
        names = list(_names_in(value.__code__))
        yield from inspect.getclosurevars(value).nonlocals.values()
        for each in (value.__globals__[name] for name in names if name in value.__globals__):
            if isinstance(each, ModuleType) and each.__name__.partition(".")[0] not in _LIBRARIES:
                yield from (vars(each)[name] for name in names if name in vars(each))
            else:
                yield each


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)
