"""The interface of an importer, which reads another program's output. Each module here reads one format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from autotune.errors import AutotuneError
from autotune.files import SQLITE_MAGIC, starts_with
from autotune.plugins import Registry
from autotune.results.text.sheets import HeaderTest, Sheet, find_sheets, read_plain_or_gzip, without_colours

__all__ = ["Importer", "Source"]


@dataclass(frozen=True)
class Source:
    """A file to import, with the label and the options that the user gave."""

    path: Path
    label: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    # The titles of the tables that were read. A name in --ignore must be one of them.
    columns: set[str] = field(default_factory=set)

    @cached_property
    def text(self) -> str:
        """The file's text, decompressed and without terminal colours. It is empty for an SQLite file."""
        return "" if starts_with(self.path, SQLITE_MAGIC) else without_colours(read_plain_or_gzip(self.path))

    @property
    def variant(self) -> str:
        """The variant's name, for a file that holds one variant and does not name it."""
        return self.label or Path(self.path.name.removesuffix(".gz")).stem

    def sheets(self, is_header: HeaderTest) -> list[Sheet]:
        """Return the file's tables whose header passes the test."""
        sheets = find_sheets(self.text, str(self.path), is_header)
        self.columns.update(title for sheet in sheets for title in sheet.rows)
        return sheets

    def refuse_label(self) -> None:
        if self.label:
            raise AutotuneError(f"{self.path}: it names several variants itself. Leave out `{self.label}=`.")


@dataclass(frozen=True)
class Importer:
    """One file format. Another package offers an instance in the entry point group `autotune.importers`."""

    name: str
    description: str
    # Whether the file is in this format: True, False or a confidence between them. The highest one wins.
    detect: Callable[[Source], float]
    # Returns the rows of a tidy CSV, as a DataFrame or a list of dicts, or else a list of `Results`.
    read: Callable[[Source], Any]
    # The help text for each key that it reads from `Source.options`.
    options: Mapping[str, str] = field(default_factory=dict)


IMPORTERS = Registry(Importer, "importer", __name__, "autotune.importers")
