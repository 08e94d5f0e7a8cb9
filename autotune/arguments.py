"""Checking the arguments of the public API against their annotations."""

import functools
import inspect
import numbers
import os
import reprlib
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from autotune.errors import AutotuneError, suggest

_Target = TypeVar("_Target", bound=Callable[..., Any])

_WORDS = {
    "str": "a string",
    "int": "an integer",
    "float": "a number",
    "bool": "True or False",
    "PathLike": "a path",
    "NoneType": "None",
    "Axes": "a Matplotlib Axes",
}
_ADVICE = {
    "Table": "load_table(path) reads one.",
    "Results": "load_results(path) gives a list of them, with one for each space, arch and card.",
    "TritonRecording": "`with record_triton(kernel) as recording:` makes one.",
    "FitOptions": "Write, for example, FitOptions(max_leaves=16, guard=0.05).",
    "SweepOptions": 'Write, for example, SweepOptions(budget="60s").',
}
_COLLECTIONS = (tuple, list, Sequence, Collection, Iterable)


class ArgumentError(AutotuneError, TypeError):
    """A call with the wrong arguments."""


class _MismatchError(Exception):
    pass


def checked(target: _Target) -> _Target:
    """Make a function, or a class's constructor, refuse arguments of the wrong type with an `AutotuneError`.

    What has one plain meaning is converted instead: a list of one item for the item, an item for a list, a
    `Fit` for its table, and None for the default.
    """
    if inspect.isclass(target):
        target.__init__ = _wrapper(target.__init__, target.__name__)  # type: ignore[method-assign]
        return target
    return target if hasattr(target, "is_checked") else _wrapper(target, target.__name__)


def _wrapper(function: Any, title: str) -> Any:
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*positional: Any, **named: Any) -> Any:
        try:
            bound = signature.bind(*positional, **named)
        except TypeError as error:
            known = [name for name in signature.parameters if name != "self"]
            unknown = [name for name in named if name not in known]
            hint = suggest(unknown[0], known) if unknown else f"It takes: {', '.join(known)}."
            raise ArgumentError(f"{title}(): {error}. {hint}") from None
        for name, value in list(bound.arguments.items()):
            parameter = signature.parameters[name]
            if parameter.annotation is parameter.empty or parameter.kind in (
                parameter.VAR_KEYWORD,
                parameter.VAR_POSITIONAL,
            ):
                continue
            try:
                bound.arguments[name] = _conform(value, parameter.annotation, convert=True)
            except _MismatchError:
                if value is not None or parameter.default is parameter.empty:
                    raise ArgumentError(_message(title, name, value, parameter.annotation)) from None
                bound.arguments[name] = parameter.default
        return function(*bound.args, **bound.kwargs)

    call.is_checked = True  # type: ignore[attr-defined]
    return call


def _conform(value: Any, hint: Any, *, convert: bool) -> Any:
    """Return the value as the hint asks for it, or raise `_MismatchError`."""
    origin, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        # An iterator can be read only once.
        value = list(value) if isinstance(value, typing.Iterator) else value
        for converting in (False, True)[: 1 + convert]:
            for each in inner:
                try:
                    return _conform(value, each, convert=converting)
                except _MismatchError:
                    continue
    elif origin is typing.Literal:
        return _conform(value, type(inner[0]), convert=convert)
    elif origin is Any or not inspect.isclass(origin):
        return value
    elif origin in (Mapping, dict) and inner:
        if isinstance(value, Mapping):
            return {
                _conform(k, inner[0], convert=False): _conform(v, inner[1], convert=convert)
                for k, v in value.items()
            }
    elif origin in _COLLECTIONS and inner:
        return _conform_items(value, origin, inner, convert=convert)
    else:
        return _conform_one(value, origin, convert=convert)
    raise _MismatchError


def _conform_items(value: Any, origin: Any, inner: tuple[Any, ...], *, convert: bool) -> Any:
    is_one = isinstance(value, str | bytes | os.PathLike) or not isinstance(value, Iterable)
    if is_one and (value is None or not convert):
        raise _MismatchError
    items = [value] if is_one else list(value)
    hints = inner if origin is tuple and inner[-1] is not ... else inner[:1] * len(items)
    if len(hints) != len(items):
        raise _MismatchError
    items = [_conform(item, hint, convert=convert) for item, hint in zip(items, hints, strict=True)]
    return tuple(items) if origin is tuple or isinstance(value, tuple) else items


def _conform_one(value: Any, kind: type, *, convert: bool) -> Any:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if kind in (int, float) and is_number:
        if type(value) in (int, kind):
            return value
        if kind is float or float(value).is_integer():
            return kind(value)
    elif kind is bool and type(value).__name__ in ("bool", "bool_", "int"):
        return bool(value)
    elif isinstance(value, kind) and not isinstance(value, bool):
        return value
    elif convert and isinstance(value, list | tuple) and len(value) == 1:
        return _conform_one(value[0], kind, convert=True)
    elif convert and isinstance(table := getattr(value, "table", ...), kind):
        return table
    raise _MismatchError


def _message(title: str, name: str, value: Any, hint: Any) -> str:
    wanted = _described(hint)
    is_plain = isinstance(value, str | numbers.Number | os.PathLike | None)
    given = reprlib.repr(value) if is_plain else f"a {type(value).__name__}"
    if isinstance(value, list | tuple | set | dict) and value:
        items = value.values() if isinstance(value, dict) else value
        given += f" of {len(value)} ({', '.join(dict.fromkeys(type(each).__name__ for each in items))})"
    advice = [text for kind, text in _ADVICE.items() if kind in wanted]
    return " ".join([f"{title}(): `{name}` must be {wanted}, not {given}.", *advice[:1]])


def _described(hint: Any) -> str:
    origin, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(map(_described, inner))
    if origin is typing.Literal:
        return " or ".join(map(repr, inner))
    if origin in (Mapping, dict) and inner:
        return f"a dict (each value {_described(inner[1])})"
    if origin in _COLLECTIONS and inner:
        return "a list" if inner[0] is Any else f"a list (each item {_described(inner[0])})"
    name = getattr(origin, "__name__", str(origin))
    return _WORDS.get(name, f"a {name}")
