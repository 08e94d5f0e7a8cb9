"""What an export format declares, and the registry of formats."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from autotune.errors import AutotuneError
from autotune.export.request import Request
from autotune.plugins import Registry
from autotune.table import Table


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
class Insertion:
    """One edit of the file whose path ends in `file`, where the regular expression `pattern` matches once.

    It has whole lines to go `before` or `after` the lines that match, or text to `replace` the match.
    """

    file: str
    pattern: str
    before: str | None = None
    after: str | None = None
    replace: str | None = None


@dataclass(frozen=True)
class Exporter:
    """A format. `render` returns the text. `suffix` ends the name of the file that `tune` writes."""

    name: str
    description: str
    suffix: str
    render: Callable[[Request], str]
    options: tuple[Option, ...] = ()
    takes_tables: bool = True
    # For `tune --source`: returns the edits that put a table into a checkout, or none if it changes nothing.
    insertions: Callable[[Table], list[Insertion]] | None = None
    # Whether `out` is a folder. The text is then a JSON object, with each JSON file's contents by its path.
    is_folder: bool = False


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
