"""Reading stores and tidy CSVs into the form that the learner takes."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple, TypeAlias

from autotune.errors import AutotuneError, suggest
from autotune.files import SQLITE_MAGIC, starts_with
from autotune.results.frames import concatenate, from_columns
from autotune.results.merging import difference, merge, refuse_false_axes
from autotune.results.model import Results, Run
from autotune.results.reported import column_names, is_reported, narrowed
from autotune.results.store import Store
from autotune.results.text.sheets import find_sheets, key, read_plain_or_gzip
from autotune.results.text.tidy import MEASURES, arch_name, is_tidy, read_tidy

log = logging.getLogger(__name__)

File: TypeAlias = str | PathLike[str]
UNKNOWN_ARCH = "unknown"


class Part(NamedTuple):
    """The results of one run in one file."""

    results: Results
    path: Path
    # The time at which a store's run began, and its id. A CSV has neither.
    started: str = ""
    run_id: int = 0


def load_results(
    paths: File | Iterable[File],
    *,
    arch: str | None = None,
    ignore: Collection[str] = (),
    space: str | None = None,
) -> list[Results]:
    """Return the measurements in stores and tidy CSVs: one `Results` for each space, arch and card.

    `arch` keeps one arch, and is the arch of a CSV that names none. `ignore` lists columns that are not axes.
    `space` keeps one space. Of one card's runs the newest is used, with those that share its fingerprint as
    repeats.
    """
    files = [Path(paths)] if isinstance(paths, str | PathLike) else list(dict.fromkeys(map(Path, paths)))
    if not files:
        raise AutotuneError("Name at least one results store or CSV.")
    named, arch = ", ".join(map(str, files)), arch and arch_name(arch)
    parts: list[Part] = []
    columns: set[str] = set()
    for path in files:
        is_store = starts_with(path, SQLITE_MAGIC)
        parts += _from_store(path, ignore, columns) if is_store else _from_csv(path, arch, ignore, columns)
    refuse_unknown_columns(ignore, columns, named)
    for field, wanted in (("space", space), ("arch", arch or None)):
        known = {getattr(part.results.run, field) for part in parts}
        if wanted is not None and wanted not in known:
            raise AutotuneError(f"{named}: no results for the {field} {wanted!r}. {suggest(wanted, known)}")
        parts = [part for part in parts if wanted in (None, getattr(part.results.run, field))]
    cards: dict[tuple[str, str, str], list[Part]] = {}
    for part in sorted(parts, key=lambda each: each.started):
        run = part.results.run
        cards.setdefault((run.space, run.arch, run.fingerprint.get("device", "")), []).append(part)
    newest = [merge_newest(cards[card]) for card in sorted(cards)]
    return [card for each in newest for card in narrowed(each, ignore)]


def stored_runs(path: Path) -> list[Part]:
    """Return every run in a store, oldest first."""
    with Store(path) as store:
        return [
            Part(from_columns(run, store.cell_columns(run_id)), path, store.started(run_id), run_id)
            for run_id, run in store.runs().items()
        ]


def other_cards(path: Path, run: Run) -> list[Results]:
    """Return the newest results in a store of each other card that has measured the run's space and arch."""
    newest = {
        each.run.fingerprint.get("device"): each
        for each, *_ in stored_runs(path)
        if (each.run.space, each.run.arch, each.run.axes) == (run.space, run.arch, run.axes)
    }
    newest.pop(run.fingerprint.get("device"), None)
    return [each for each in newest.values() if not each.samples.empty]


def refuse_unknown_columns(ignore: Collection[str], columns: Collection[str], source: str) -> None:
    for name in ignore:
        if key(name) not in map(key, columns):
            raise AutotuneError(f"{source}: there is no column {name!r} to ignore. {suggest(name, columns)}")


def _without_axes(results: Results, ignore: Collection[str]) -> Results:
    """Return the results without these axes. Problems that differ only in them become repeats."""
    run = results.run
    dropped = {name for name in run.axes if key(name) in map(key, ignore)}
    for expr in run.expressions():
        if read := dropped & expr.names:
            raise AutotuneError(f"The axis {min(read)} cannot be ignored, because `{expr}` reads it.")
    if not dropped:
        return results
    axes = {name: kind for name, kind in run.axes.items() if name not in dropped}
    group_by = tuple(name for name in run.group_by if name not in dropped)
    return concatenate(replace(run, axes=axes, group_by=group_by), [results])


def _from_store(path: Path, ignore: Collection[str], columns: set[str]) -> list[Part]:
    parts = []
    for part in stored_runs(path):
        if not (results := part.results).samples.empty:
            columns.update(column_names(results) if is_reported(results) else results.run.axes)
            parts.append(
                part if is_reported(results) else part._replace(results=_without_axes(results, ignore))
            )
    if not parts:
        raise AutotuneError(f"{path}: the store holds no timings yet.")
    return parts


def _from_csv(path: Path, arch: str | None, ignore: Collection[str], columns: set[str]) -> list[Part]:
    sheets = find_sheets(read_plain_or_gzip(path), str(path), is_tidy)
    if not sheets:
        raise AutotuneError(
            f"{path}: neither a results store nor a tidy CSV, whose header has `variant` and one of "
            f"{', '.join(MEASURES)}. `autotune import` reads other layouts."
        )
    columns.update(title for sheet in sheets for title in sheet.rows)
    found = [results for sheet in sheets for results in read_tidy(sheet, ignore)]
    if not arch and not all(each.run.arch for each in found):
        log.warning("%s has no arch column, so its arch is %r. Name it with --arch.", path, UNKNOWN_ARCH)
    return [
        Part(Results(replace(each.run, arch=each.run.arch or arch or UNKNOWN_ARCH), each.samples), path)
        for each in found
    ]


def merge_newest(parts: Sequence[Part]) -> Results:
    """Return the last part merged with its repeats. Unlike runs are left out, and unlike CSVs refused."""
    newest, alike = parts[-1], []
    run = newest.results.run
    for part in parts:
        if not (odd := difference(part.results.run, run)):
            alike.append(part)
        elif not part.started:
            raise AutotuneError(
                f"{part.path} and {newest.path} cannot be merged: they differ in {odd}. "
                "Make them alike, with --ignore if need be, or use one at a time."
            )
        else:
            log.warning(
                "%s on %s: using the run of %s in %s, and not that of %s in %s, which differs in %s.",
                *(run.space, run.arch, newest.started, newest.path, part.started, part.path, odd),
            )
    results = merge([part.results for part in alike])
    if not newest.started:
        refuse_false_axes(results, ", ".join(dict.fromkeys(str(part.path) for part in alike)))
    return results
