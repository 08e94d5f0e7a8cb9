"""Importing other programs' files into a store."""

import hashlib
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from autotune.errors import AutotuneError, suggest
from autotune.results.frames import to_cells
from autotune.results.importers import IMPORTERS, Importer, Source
from autotune.results.importers.tidy_csv import read_sheets
from autotune.results.loading import File, Part, merge_newest, refuse_unknown_columns
from autotune.results.merging import difference
from autotune.results.model import Results
from autotune.results.reported import is_reported
from autotune.results.store import Store
from autotune.results.text.sheets import find_sheets
from autotune.results.text.tidy import arch_name, has_measure

log = logging.getLogger(__name__)

# A memo of this prefix and a digest holds the number of imported rows that have the digest.
_MEMO = "imported "


@dataclass(frozen=True)
class Imported:
    """What one file gave for one space and arch."""

    path: Path
    space: str
    arch: str
    variants: tuple[str, ...]
    samples: int
    # The samples that the store did not have.
    added: int


def import_files(
    files: Iterable[File | tuple[str, File]],
    out: File,
    *,
    arch: str | None = None,
    ignore: Collection[str] = (),
    variants: Collection[str] = (),
    measure: str | None = None,
    format: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> list[Imported]:
    """Add the timings in `files` to the store `out`: all of them, or after an error none.

    A file is a path, or a pair of its variant's name and a path. `arch` is for files that state none.
    `variants` and `measure` describe a CSV with a column for each variant, where its titles do not.
    `format` names the importer, which is otherwise detected, and `options` are that importer's own.
    """
    known = {name for importer in IMPORTERS for name in importer.options}
    if unknown := sorted(set(options or ()) - known):
        raise AutotuneError(f"No importer has the option {unknown[0]!r}. {suggest(unknown[0], known)}")
    given = {"ignore": ignore, "variants": variants, "measure": measure}
    options = {**(options or {}), **{name: value for name, value in given.items() if value}}
    pairs = [each if isinstance(each, tuple) else (None, each) for each in files]
    sources = [Source(Path(path), label, options) for label, path in pairs]
    parts = [(one, _with_arch(each, arch, one.path)) for one in sources for each in _read(one, format)]
    if ignore and any(is_reported(each) for _, each in parts) and not any(each.columns for each in sources):
        raise AutotuneError(
            "--ignore is for CSV columns. To leave out a setting of these files, give it to `fit`."
        )
    titles = {title for each in sources for title in each.columns}
    refuse_unknown_columns(ignore, titles, ", ".join(str(each.path) for each in sources))
    _refuse_namesakes(parts)
    _refuse_unlike(parts)
    with Store(Path(out), create=True) as store, store.transaction():
        return [_add(store, results, source.path) for source, results in parts]


def _read(source: Source, format: str | None) -> list[Results]:
    found = (IMPORTERS.get(format) if format else _detect(source)).read(source)
    if isinstance(found, list) and found and isinstance(found[0], Results):
        return found
    sheets = find_sheets(pd.DataFrame(found).to_csv(index=False), str(source.path), has_measure)
    source.columns.update(title for sheet in sheets for title in sheet.rows)
    return read_sheets(source, sheets)


def _detect(source: Source) -> Importer:
    """Return the importer that is most confident of the file. A tie is never broken by order."""
    confidence = {each.name: float(each.detect(source) or 0) for each in IMPORTERS}
    first, *tied = [name for name in confidence if confidence[name] == max(confidence.values())]
    if not confidence[first]:
        raise AutotuneError(
            f"{source.path}: it holds no timings in a form that `import` knows: {', '.join(confidence)}."
        )
    if tied:
        raise AutotuneError(f"{source.path}: it may be {first} or {tied[0]}. Say which with --format.")
    return IMPORTERS.get(first)


def _with_arch(results: Results, arch: str | None, path: Path) -> Results:
    stated, given = results.run.arch, arch_name(arch or "")
    if not stated and not given:
        raise AutotuneError(
            f"{path}: it does not say which arch it was measured on. Name it, as in --arch gfx908 or "
            "--arch sm_90."
        )
    if stated and given and stated != given:
        log.warning("%s says that it was measured on %s, which holds over --arch %s.", path, stated, given)
    return Results(replace(results.run, arch=stated or given), results.samples)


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


def _refuse_unlike(parts: Sequence[tuple[Source, Results]]) -> None:
    """Refuse tables of one space and arch that `load_results` could not merge."""
    groups: dict[tuple[str, str], list[Part]] = {}
    for source, results in parts:
        if not is_reported(results):
            groups.setdefault((results.run.space, results.run.arch), []).append(Part(results, source.path))
    for group in groups.values():
        merge_newest(group)


def _add(store: Store, results: Results, path: Path) -> Imported:
    """Add the rows that the store lacks."""
    run = results.run
    alike = {run_id: each for run_id, each in store.runs().items() if not difference(each, run)}
    known = {
        key: count for run_id in alike for key, count in store.memos(run_id).items() if key.startswith(_MEMO)
    }
    fresh, memos = [], {}
    for _, rows in results.samples.groupby("variant"):
        # A log or a database that has grown since it was imported starts with rows that the store has.
        hashes = pd.util.hash_pandas_object(rows[sorted(rows)], index=False).to_numpy()
        keys = {n: _MEMO + hashlib.sha256(hashes[:n]).hexdigest() for n in {*known.values(), len(rows)}}
        fresh.append(rows[max((n for n, key in keys.items() if known.get(key) == n), default=0) :])
        memos[keys[len(rows)]] = len(rows)
    new = pd.concat(fresh)
    if not new.empty:
        stored = [each for each in alike.values() if list(each.axes.items()) == list(run.axes.items())]
        variants = {variant.name: variant for each in (*stored, run) for variant in each.variants}
        notes = tuple(dict.fromkeys(note for each in (*stored, run) for note in each.notes))
        run_id = store.open_run(
            replace(run, variants=tuple(variants[each] for each in sorted(variants)), notes=notes)
        )
        store.add(run_id, to_cells(Results(run, new)))
        for key, count in memos.items():
            store.remember(run_id, key, count)
    names = tuple(each.name for each in run.variants)
    return Imported(path, run.space, run.arch, names, len(results.samples), len(new))
