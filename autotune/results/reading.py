"""Reading other programs' files: finding them, choosing each one's importer, and skipping failed runs."""

import glob
import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from autotune.errors import AutotuneError, suggest
from autotune.results.importers import IMPORTERS, Importer, Source
from autotune.results.importers.tidy_csv import read_sheets
from autotune.results.loading import File, as_path, frame_text
from autotune.results.model import Results
from autotune.results.store.database import is_store
from autotune.results.text.columns import Columns
from autotune.results.text.pasted import pasted_tables
from autotune.results.text.sheets import NoTimingsError, find_sheets
from autotune.results.text.tidy import has_measure

log = logging.getLogger(__name__)


def read_files(
    files: Iterable[File | tuple[str, File]],
    columns: Columns,
    *,
    variants: Collection[str] = (),
    measure: str | None = None,
    format: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> list[tuple[Source, Results]]:
    """Return the results in each file. Their arch is empty where the file does not state it."""
    known = {name for importer in IMPORTERS for name in importer.options}
    if unknown := sorted(set(options or ()) - known):
        raise AutotuneError(f"No importer has the option {unknown[0]!r}. {suggest(unknown[0], known)}")
    options = {
        name: value
        for name, value in {"variants": variants, "measure": measure, **(options or {})}.items()
        if value
    }
    if isinstance(names := options.get("variants"), str):
        options["variants"] = [each.strip() for each in names.split(",")]
    # Each label, and each folder or pattern without one, must yield some timings.
    groups: dict[str | Path, list[Source]] = {}
    listed = set()
    for each in files:
        label, given = _labelled(each)
        paths = _expand(given)
        listed |= set(paths) - {given}
        groups.setdefault(label or given, []).extend(Source(path, label, options, columns) for path in paths)

    parts: list[tuple[Source, Results]] = []
    failures: list[tuple[str | Path, AutotuneError]] = []
    for group, sources in groups.items():
        for source in sources:
            try:
                parts += [(source, each) for each in _read(source, format)]
            except AutotuneError as error:
                is_binary = source.path in listed and isinstance(error.__cause__, UnicodeDecodeError)
                if not (isinstance(error, NoTimingsError) or is_binary):
                    raise
                failures.append((group, error))
            vars(source).pop("text", None)
    timed = {source.path for source, _ in parts}
    for group, failure in failures:
        sources = groups[group]
        # A shell expands a pattern without a label into many single files.
        if timed.isdisjoint(each.path for each in sources) and (
            isinstance(group, str) or len(sources) > 1 or len(timed) < 2
        ):
            raise (
                AutotuneError(f"None of the {len(sources)} files of {group} holds timings. {failure}")
                if sources[1:]
                else failure
            )
    for _, failure in failures:
        log.warning("Skipping %s", failure)
    _refuse_namesakes(parts)
    return parts


def _labelled(file: object) -> tuple[str | None, Path]:
    if isinstance(file, tuple) and len(file) == 2 and isinstance(file[0], str):
        return file[0], as_path(file[1])
    return None, as_path(file)


def _expand(path: Path) -> list[Path]:
    """Return the files under a folder, or those that match a pattern, or else the path itself."""
    if path.is_dir():
        matches = [path]
    elif path.exists() or not set("*?[") & set(str(path)):
        return [path]
    else:
        matches = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207 (the pattern may be absolute)
    found = {each for each in matches if each.is_file()}
    for folder in filter(Path.is_dir, matches):
        found |= set(_files_in(folder))
    if not found:
        raise AutotuneError(
            f"{path}: " + ("the folder holds no files." if matches else "no file matches it.")
        )
    return sorted(found)


def _files_in(folder: Path) -> list[Path]:
    """Return a folder's files, without hidden ones and stores. Of a tool's cache, return its timings only."""
    files = [
        each
        for each in folder.rglob("*")
        if each.is_file() and not any(part.startswith(".") for part in each.relative_to(folder).parts)
    ]
    patterns = [importer.pattern for importer in IMPORTERS if importer.pattern]
    timings = [each for each in files if any(map(each.match, patterns))]
    if 0 < len(timings) < len(files):
        names = " and ".join(each for each in patterns if any(path.match(each) for path in timings))
        log.info("%s: reading only %s, and not its %d other files.", folder, names, len(files) - len(timings))
    return timings or [each for each in files if not is_store(each)]


def _read(source: Source, format: str | None) -> list[Results]:
    found = (IMPORTERS.get(format) if format else _detect(source)).read(source)
    if isinstance(found, list) and found and isinstance(found[0], Results):
        return found
    return read_sheets(source, find_sheets(frame_text(pd.DataFrame(found)), str(source.path), has_measure))


def _detect(source: Source) -> Importer:
    """Return the importer that is most confident of the file. A tie is never broken by order."""
    confidence = {each.name: float(each.detect(source) or 0) for each in IMPORTERS}
    first, *tied = [name for name in confidence if confidence[name] == max(confidence.values())]
    if not confidence[first]:
        raise _unrecognised(source)
    if tied:
        raise AutotuneError(f"{source.path}: it may be {first} or {tied[0]}. Say which with --format.")
    return IMPORTERS.get(first)


def _unrecognised(source: Source) -> NoTimingsError:
    if re.match(r"\s*(ggml_\w+|Device \d+|load_backend): ", source.text.rstrip().rpartition("\n")[2]):
        return source.no_timings("It ends in ggml's log, so the run crashed or wrote its results elsewhere.")
    tables = [each for each in pasted_tables(source.text) if len(each.lines) > 1]
    if re.match(r'[\s\[{]*"[^"]*"\s*:', source.text):
        what = "It is JSON"
    elif tables:
        what = f"It has a table at line {min(tables[0].lines)}"
    else:
        return source.no_timings("If it has some, they are in none of the forms of `import --list-formats`.")
    return source.no_timings(
        f"{what}, but in none of the forms of `import --list-formats`. Write a CSV with a row for each "
        "measurement: the sizes, `variant` (or the columns for --params) and `time_us`.",
        "it holds no timings that can be read",
    )


def _refuse_namesakes(parts: Sequence[tuple[Source, Results]]) -> None:
    """Refuse files such as a/bench.json and b/bench.json, which would become repeats of one variant."""
    first: dict[tuple[str, str], Path] = {}
    for source, results in parts:
        if not source.label and [each.name for each in results.run.variants] == [source.variant]:
            other = first.setdefault((results.run.arch, source.variant), source.path)
            if other.resolve() != source.path.resolve():
                raise AutotuneError(
                    f"{other} and {source.path} would both be the variant {source.variant}. Name them as "
                    "LABEL=FILE."
                )
