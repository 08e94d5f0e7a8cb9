"""Flags that several commands share, declared once as the parameters of the function that reads them."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeAlias

_Command: TypeAlias = Callable[..., None]


def with_flags(**readers: Callable[..., Any]) -> Callable[[_Command], _Command]:
    """In place of each named parameter, the command line has the flags of its reader.

    The command is given the reader with the flags' values bound, to call when it is ready for the imports.
    """
    flags = {name: inspect.signature(reader).parameters for name, reader in readers.items()}

    def decorate(command: _Command) -> _Command:
        @wraps(command)
        def run(**values: Any) -> None:
            for name, reader in readers.items():
                values[name] = partial(reader, **{flag: values.pop(flag) for flag in flags[name]})
            command(**values)

        parameters = [
            each.replace(kind=each.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for each in flags.get(name, {name: own}).values()
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate
