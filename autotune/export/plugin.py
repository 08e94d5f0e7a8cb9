"""What an export format declares, and the registry of formats."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from autotune.errors import AutotuneError
from autotune.export.request import Request
from autotune.plugins import Registry


@dataclass(frozen=True)
class Option:
    """A flag of `autotune export`, and the keyword of `export_tables` that it sets."""

    flag: str
    keyword: str
    help: str
    metavar: str = "TEXT"
    repeatable: bool = False
    # Turns the flag's text, or the list of them if it is repeatable, into the keyword's value.
    parse: Callable[[Any], Any] = lambda typed: typed
    # Whether the text names an input file, which --out must not overwrite.
    is_file: bool = False

    def __post_init__(self) -> None:
        if {self.keyword, self.flag.removeprefix("--")} & {"tables", "format", "out", "also", "help"}:
            raise ValueError(f"{self.flag} is an option of every export")


@dataclass(frozen=True)
class Exporter:
    """A format. `render` returns the text. `suffix` ends the name of the file that `tune` writes."""

    name: str
    description: str
    suffix: str
    render: Callable[[Request], str]
    options: tuple[Option, ...] = ()
    takes_tables: bool = True


EXPORTERS = Registry(Exporter, "format", "autotune.export", "autotune.exporters")


def assignments(flag: str, example: str, texts: Iterable[str]) -> dict[str, str]:
    """Return the KEY=VALUE texts of a repeatable flag as a dictionary."""
    pairs: dict[str, str] = {}
    for text in texts:
        key, _, value = (each.strip() for each in text.partition("="))
        if not key or not value:
            raise AutotuneError(f"{flag} {text}: write it as in {flag} {example}.")
        if pairs.setdefault(key, value) != value:
            raise AutotuneError(f"{flag} gives {key} twice.")
    return pairs
