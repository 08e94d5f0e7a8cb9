"""The interface of an importer, which reads another program's output. Each module here reads one format."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from autotune.errors import AutotuneError
from autotune.files import SQLITE_MAGIC, starts_with
from autotune.plugins import Registry
from autotune.results.text.columns import Columns
from autotune.results.text.sheets import (
    HeaderTest,
    NoTimingsError,
    Sheet,
    find_sheets,
    read_plain_or_gzip,
    without_colours,
)

__all__ = ["Importer", "Source"]

_CRASH = re.compile(
    r"^.{0,200}?(\.so[.\d]*\(\S*\+0x|segmentation fault|core dumped|\baborted\b|\bkilled\b|_assert"
    r"|terminate called|traceback \(|\berror(:| loading)|failed to |out of memory|device ?lost"
    r"|memory access fault|hw exception|timed out).*",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True)
class Source:
    """A file to import, with the label and the options that the user gave."""

    path: Path
    label: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    columns: Columns = field(default_factory=Columns)

    @cached_property
    def text(self) -> str:
        """The file's text, decompressed and without terminal colours. It is empty for an SQLite file."""
        return "" if starts_with(self.path, SQLITE_MAGIC) else without_colours(read_plain_or_gzip(self.path))

    @property
    def variant(self) -> str:
        """The variant's name, for a file that holds one variant and does not name it."""
        return self.label or Path(self.path.name.removesuffix(".gz")).stem

    def sheets(self, is_header: HeaderTest, *, numbers: bool = False) -> list[Sheet]:
        """Return the file's tables whose header passes the test."""
        sheets = find_sheets(self.text, str(self.path), is_header, numbers=numbers)
        self.columns.seen.update(title for sheet in sheets for title in sheet.rows)
        return sheets

    def no_timings(
        self, advice: str = "Did the run fail?", fault: str = "it holds no timings"
    ) -> NoTimingsError:
        """Return the error for a file without timings. It quotes a line that shows a crash."""
        if found := _CRASH.search(self.text):
            number, line = self.text.count("\n", 0, found.start()) + 1, found[0].strip()[:120]
            return NoTimingsError(
                f"{self.path}: the run crashed or failed, and has no timings. Line {number} says: {line}"
            )
        return NoTimingsError(f"{self.path}: {fault}. {advice}")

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
    # The names of its files, for a tool that keeps them among others. Only these are read from such a folder.
    pattern: str = ""


IMPORTERS = Registry(Importer, "importer", __name__, "autotune.importers")
