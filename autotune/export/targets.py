"""The way into every export target."""

import importlib
import re
from collections.abc import Collection, Iterable, Mapping
from os import PathLike
from pathlib import Path

from autotune.errors import AutotuneError, suggest
from autotune.export.c.syntax import word
from autotune.export.ggml import override
from autotune.export.request import Request, arrange
from autotune.files import write_atomically
from autotune.results.model import Results
from autotune.table import Table, load_table
from autotune.table.folders import table_files
from autotune.table.validation import validate

# The module of each format. All but the override have `render(request)`.
_MODULES = {
    "c": "c.header",
    "ggml": "ggml.function",
    "gimmik": "gimmik.config",
    "gimmik-python": "gimmik.python",
    "override": "override",
    "python": "python",
    "markdown": "markdown",
}
FORMATS = tuple(_MODULES)


def export(
    tables: Table | str | PathLike[str] | Iterable[Table | str | PathLike[str]] = (),
    format: str = "c",
    *,
    out: str | PathLike[str] | None = None,
    name: str | None = None,
    also: Mapping[str, str] | None = None,
    returns: Mapping[str, str] | None = None,
    build_flags: Collection[str] = (),
    results: Iterable[Results] = (),
) -> str:
    """The tables of one space, or their files or folder, in one of `FORMATS`. It is also written to `out`.

    `name` opens the identifiers of C code, and defaults to the space's name. `also` lends tables: {"gfx90a":
    "gfx908"}. For "ggml", `returns` gives a C expression for each variant and `build_flags` names variants
    that are compiler flags. For "markdown", `results` replaces the timings that the tables were fitted on.
    "override" takes no table.
    """
    given = [tables] if isinstance(tables, Table | str | PathLike) else list(tables)
    if len(given) == 1 and not isinstance(given[0], Table):
        given = [*table_files(Path(given[0]))] or given
    results = tuple(results)
    if format not in FORMATS:
        raise AutotuneError(f"There is no format {format!r}. {suggest(format, FORMATS)}")
    for flag, value, formats in (
        ("--name", name, ("c", "ggml")),
        ("--returns", returns, ("ggml",)),
        ("--build-flag", build_flags, ("ggml",)),
        ("--results", results, ("markdown",)),
        ("A table", given or also, tuple(each for each in FORMATS if each != "override")),
    ):
        if value and format not in formats:
            raise AutotuneError(f"{flag} is for --format {' or '.join(formats)}, not {format}.")
    if name is not None and not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise AutotuneError(f"--name must be a letter followed by letters, digits or _, not {name!r}.")
    if out is not None and Path(out).resolve() in (
        Path(e).resolve() for e in given if not isinstance(e, Table)
    ):
        raise AutotuneError(f"{out}: that is one of the tables. Give --out another name.")

    if format == "override":
        text = override.render()
    elif not given:
        raise AutotuneError("Name at least one table. `autotune fit` writes one.")
    else:
        # ARCH.json serves the arch's other cards, though a shell lists ARCH.DEVICE.json before it.
        given.sort(key=lambda each: not isinstance(each, Table) and "." in Path(each).stem)
        loaded = [each if isinstance(each, Table) else load_table(each) for each in given]
        for table in loaded:
            validate(table)
        stem = name or re.sub(r"^(?=\d)", "x", word(loaded[0].space))
        request = Request(arrange(loaded, also or {}), stem, returns or {}, tuple(build_flags), results)
        text = importlib.import_module(f"autotune.export.{_MODULES[format]}").render(request)
    if out is not None:
        write_atomically(Path(out), text)
    return text
