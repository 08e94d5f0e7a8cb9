"""Flags that several commands share, declared once as the parameters of the function that reads them."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeAlias

_Command: TypeAlias = Callable[..., None]
_READERS: dict[_Command, dict[str, Callable[..., Any]]] = {}


def with_flags(**readers: Callable[..., Any]) -> Callable[[_Command], _Command]:
    """Replace each named parameter of a command with the flags of its reader.

    The command receives the reader with the flags' values bound, and calls it when it needs the result.
    A reader's positional-only parameters are not flags: the command passes them.
    """

    def decorate(command: _Command) -> _Command:
        _READERS[command] = readers
        return command

    return decorate


def expanded(command: _Command) -> _Command:
    """Return the command with its readers' flags in its signature, where Typer looks for them."""
    readers = _READERS.get(command, {})
    flags = {
        name: [
            each
            for each in inspect.signature(reader).parameters.values()
            if each.kind != each.POSITIONAL_ONLY
        ]
        for name, reader in readers.items()
    }

    @wraps(command)
    def run(**values: Any) -> None:
        for name, reader in readers.items():
            values[name] = partial(reader, **{flag.name: values.pop(flag.name) for flag in flags[name]})
        command(**values)

    parameters = [
        each.replace(kind=each.KEYWORD_ONLY)
        for name, own in inspect.signature(command).parameters.items()
        for each in flags.get(name, [own])
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
