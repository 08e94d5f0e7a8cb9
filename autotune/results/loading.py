"""Reading stores and tidy CSVs into the form that the learner takes."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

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

UNKNOWN_ARCH = "unknown"


@dataclass(frozen=True)
class _Part:
    results: Results
    path: Path
    # When its run began. Empty for a CSV.
    started: str = ""


def load_results(
    paths: str | PathLike[str] | Iterable[str | PathLike[str]],
    *,
    arch: str | None = None,
    ignore: Collection[str] = (),
    space: str | None = None,
) -> list[Results]:
    """The measurements in stores and tidy CSVs: one `Results` for each space, arch and card.

    `arch` keeps one arch, and is the arch of a CSV that names none. `ignore` lists columns that are not axes.
    `space` keeps one space. Of one card's runs the newest is used, with those that share its fingerprint as
    repeats.
    """
    files = [Path(paths)] if isinstance(paths, str | PathLike) else list(dict.fromkeys(map(Path, paths)))
    if not files:
        raise AutotuneError("Name at least one results store or CSV.")
    named, arch = ", ".join(map(str, files)), arch and arch_name(arch)
    parts: list[_Part] = []
    columns: set[str] = set()
    for path in files:
        is_store = starts_with(path, SQLITE_MAGIC)
        parts += _from_store(path, ignore, columns) if is_store else _from_csv(path, arch, ignore, columns)
    refuse_unknown_columns(ignore, columns, named)
    spaces = {part.results.run.space for part in parts}
    if space is not None and space not in spaces:
        raise AutotuneError(f"{named}: no results for the space {space!r}. {suggest(space, spaces)}")
    parts = [part for part in parts if space in (None, part.results.run.space)]
    archs = {part.results.run.arch for part in parts}
    if arch and arch not in archs:
        raise AutotuneError(f"{named}: no results for the arch {arch!r}. {suggest(arch, archs)}")

    cards: dict[tuple[str, str, str], list[_Part]] = {}
    for part in sorted(parts, key=lambda each: each.started):
        run = part.results.run
        if not arch or run.arch == arch:
            cards.setdefault((run.space, run.arch, run.fingerprint.get("device", "")), []).append(part)
    newest = [_newest(cards[card]) for card in sorted(cards)]
    return [card for each in newest for card in (narrowed(each, ignore) if is_reported(each) else [each])]


def other_cards(path: Path, run: Run) -> list[Results]:
    """The newest results in a store of each other card that has measured the run's space on its arch."""
    with Store(path) as store:
        newest = {
            each.fingerprint.get("device"): (run_id, each)
            for run_id, each in store.runs().items()
            if (each.space, each.arch, each.axes) == (run.space, run.arch, run.axes)
        }
        newest.pop(run.fingerprint.get("device"), None)
        found = [from_columns(each, store.cell_columns(run_id)) for run_id, each in newest.values()]
    return [each for each in found if not each.samples.empty]


def refuse_unknown_columns(ignore: Collection[str], columns: Collection[str], source: str) -> None:
    for name in ignore:
        if key(name) not in map(key, columns):
            raise AutotuneError(f"{source}: there is no column {name!r} to ignore. {suggest(name, columns)}")


def _without_axes(results: Results, ignore: Collection[str]) -> Results:
    """The results with these axes dropped, so that problems which differ only in them become repeats."""
    run = results.run
    dropped = {name for name in run.axes if key(name) in map(key, ignore)}
    conditions = (each.requires for each in run.variants)
    for expr in filter(None, (run.incumbent, run.traffic, *run.features.values(), *conditions)):
        if read := dropped & expr.names:
            raise AutotuneError(f"The axis {min(read)} cannot be ignored, because `{expr}` reads it.")
    if not dropped:
        return results
    axes = {name: kind for name, kind in run.axes.items() if name not in dropped}
    group_by = tuple(name for name in run.group_by if name not in dropped)
    return concatenate(replace(run, axes=axes, group_by=group_by), [results])


def _from_store(path: Path, ignore: Collection[str], columns: set[str]) -> list[_Part]:
    parts = []
    with Store(path) as store:
        for run_id, run in store.runs().items():
            results = from_columns(run, store.cell_columns(run_id))
            if not results.samples.empty:
                columns.update(column_names(results) if is_reported(results) else run.axes)
                kept = results if is_reported(results) else _without_axes(results, ignore)
                parts.append(_Part(kept, path, store.started(run_id)))
    if not parts:
        raise AutotuneError(f"{path}: the store holds no timings yet.")
    return parts


def _from_csv(path: Path, arch: str | None, ignore: Collection[str], columns: set[str]) -> list[_Part]:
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
        _Part(Results(replace(each.run, arch=each.run.arch or arch or UNKNOWN_ARCH), each.samples), path)
        for each in found
    ]


def _newest(parts: Sequence[_Part]) -> Results:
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
