"""Reading stores and tidy CSVs into the form that the learner takes."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from autotune.arguments import checked
from autotune.errors import AutotuneError, suggest
from autotune.files import SQLITE_MAGIC, starts_with
from autotune.results.frames import IMPORTED, concatenate, from_columns, with_failures
from autotune.results.merging import difference, merge, refuse_false_axes
from autotune.results.model import MODEL, POOLED_MODEL, Results, Run
from autotune.results.pooling import warn_of_distinct_groups
from autotune.results.reported import column_names, is_reported, narrowed
from autotune.results.store import Store
from autotune.results.text.columns import Columns
from autotune.results.text.sheets import find_sheets, key, read_plain_or_gzip
from autotune.results.text.tidy import (
    apart_by_caption,
    arch_name,
    has_measure,
    is_tidy,
    parameter_hint,
    read_tidy,
)
from autotune.results.text.units import MEASURES
from autotune.results.text.wide_columns import VARIANT_TITLES

log = logging.getLogger(__name__)

File: TypeAlias = str | PathLike[str]
OneCard: TypeAlias = Results | pd.DataFrame | File
UNKNOWN_ARCH = "unknown"


class Part(NamedTuple):
    """The results of one run in one file."""

    results: Results
    path: Path
    # The time at which a store's run began, and its id. A CSV has neither.
    started: str = ""
    run_id: int = 0

    def with_arch(self, default: str) -> "Part":
        run = replace(self.results.run, arch=self.results.run.arch or default)
        return self._replace(results=Results(run, self.results.samples))


@checked
def load_results(
    paths: File | pd.DataFrame | Iterable[File | pd.DataFrame],
    *,
    arch: str | None = None,
    ignore: Collection[str] = (),
    space: str | None = None,
    params: Collection[str] = (),
) -> list[Results]:
    """Return the measurements in stores, tidy CSVs and DataFrames: a `Results` for each space, arch and card.

    `arch` keeps one arch, and is the arch of a CSV that names none. `ignore` lists columns that are not axes,
    and `params` those that hold a variant's parameters. `space` keeps one space. Of one card's runs the
    newest is used, with those that share its fingerprint as repeats.
    """
    columns, parts, seen = Columns(ignore, params), [], set()
    for each in listed(paths):
        if isinstance(each, pd.DataFrame):
            parts += from_frame(each, columns)
        elif (path := as_path(each)) not in seen:
            seen.add(path)
            parts += (
                from_store(path, columns) if starts_with(path, SQLITE_MAGIC) else _from_csv(path, columns)
            )
    if not parts:
        raise AutotuneError("Name at least one results store or CSV.")
    for path in dict.fromkeys(part.path for part in parts if not arch and not part.results.run.arch):
        log.warning("%s has no arch column, so its arch is %r. Name it with --arch.", path, UNKNOWN_ARCH)
    for title, reason in columns.skipped.items():
        log.info("Skipping the column %s: %s.", title, reason)
    merged = select([part.with_arch(arch_name(arch or UNKNOWN_ARCH)) for part in parts], columns, arch, space)
    found = [card for each in merged for card in narrowed(each, columns.ignore)]
    if not found:
        raise AutotuneError(
            f"{parts[0].path}: it holds no test of one batch size. `compare` can show its tests."
        )
    for each in found:
        if not any(variant.source_hash for variant in each.run.variants):
            warn_of_distinct_groups(each)
        if each.run.space == IMPORTED and len(each.run.variants) == 1 and parts[0].started:
            warn_of_one_variant(each.run)
    return found


def warn_of_one_variant(run: Run) -> None:
    likely = ",".join(name for name in run.axes if key(name) in VARIANT_TITLES)
    log.warning(
        "The results for %s have only the variant %s, so there is nothing to choose yet. If some columns "
        "tell variants apart, import the file with --params%s.",
        *(run.arch, run.variants[0].name, likely and f" {likely}"),
    )


def as_results(data: OneCard, arch: str | None = None) -> Results:
    """Return the results of one card, loading them if need be. `arch` is as for `load_results`."""
    first, *others = found = [data] if isinstance(data, Results) else load_results(data, arch=arch)
    if others:
        cards = ", ".join(f"{each.run.space} on {each.run.arch}" for each in found)
        raise AutotuneError(
            f"There are several results: {cards}. Pass one of those that `load_results` returns."
        )
    return first


def listed(given: Any) -> list[Any]:
    """Return one input, or several, as a list. A dict of labels and files gives their pairs."""
    if isinstance(given, Mapping):
        return list(given.items())
    return (
        [given] if isinstance(given, str | pd.DataFrame) or not isinstance(given, Iterable) else list(given)
    )


def as_path(file: object) -> Path:
    if not isinstance(file, str | PathLike):
        raise AutotuneError(f"Expected the path of a file of results, and got a {type(file).__name__}.")
    return Path(file)


def select(parts: list[Part], columns: Columns, arch: str | None, space: str | None) -> list[Results]:
    """Return the merged results of each card, of the given arch and space or of all."""
    named = ", ".join(dict.fromkeys(str(part.path) for part in parts))
    columns.refuse_unknown(named)
    for field, wanted in (("space", space), ("arch", arch_name(arch) if arch else None)):
        known = {getattr(part.results.run, field) for part in parts}
        if wanted is not None and wanted not in known:
            raise AutotuneError(f"{named}: no results for the {field} {wanted!r}. {suggest(wanted, known)}")
        parts = [part for part in parts if wanted in (None, getattr(part.results.run, field))]
    cards: dict[tuple[str, str, str], list[Part]] = {}
    for part in sorted(parts, key=lambda each: each.started):
        run = part.results.run
        cards.setdefault((run.space, run.arch, run.fingerprint.get("device", "")), []).append(part)
    return [merge_newest(cards[card]) for card in sorted(cards)]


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
    if MODEL in dropped and POOLED_MODEL not in (*run.axes, *ignore):
        axes[POOLED_MODEL] = "category"
        results = Results(run, results.samples.rename(columns={MODEL: POOLED_MODEL}))
    return concatenate(replace(run, axes=axes, group_by=group_by), [results])


def from_store(path: Path, columns: Columns) -> list[Part]:
    parts = []
    for part in stored_runs(path):
        if (results := with_failures(part.results)).samples.empty:
            continue
        if fixed := [name for name in results.run.axes if columns.is_parameter(name)]:
            raise AutotuneError(
                f"{path}: {fixed[0]} is an axis in this store. Give --params to `import`, with a new store."
            )
        columns.seen.update(column_names(results) if is_reported(results) else results.run.axes)
        columns.seen.update(name for each in results.run.variants for name in each.params)
        parts.append(
            part._replace(results=results if is_reported(results) else _without_axes(results, columns.ignore))
        )
    if not parts:
        raise AutotuneError(f"{path}: the store holds no timings yet.")
    return parts


def from_frame(frame: pd.DataFrame, columns: Columns) -> list[Part]:
    return _from_text(frame_text(frame), Path("the DataFrame"), columns)


def frame_text(frame: pd.DataFrame) -> str:
    """Return a DataFrame as CSV, so that it is read by the same rules as a file. A named index is kept."""
    return str(frame.to_csv(index=all(name and name not in frame for name in frame.index.names)))


def _from_csv(path: Path, columns: Columns) -> list[Part]:
    return _from_text(read_plain_or_gzip(path), path, columns)


def _from_text(text: str, path: Path, columns: Columns) -> list[Part]:
    sheets = find_sheets(text, str(path), is_tidy) or find_sheets(text, str(path), has_measure)
    if not sheets:
        raise AutotuneError(
            f"{path}: neither a results store nor a tidy CSV, whose header has `variant` and one of "
            f"{', '.join(MEASURES)}. `autotune import` reads other layouts."
        )
    if "variant" not in sheets[0].titles and not (
        columns.params or any(map(columns.is_parameter, sheets[0].rows))
    ):
        hint = parameter_hint(sheets[0])
        raise AutotuneError(
            f"{path}: it has no column `variant`. {hint} `autotune import` reads other layouts."
        )
    return [
        Part(each, path) for each in apart_by_caption(sheets, partial(read_tidy, columns=columns), "table")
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
