"""Importing other programs' files into a store."""

import hashlib
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from autotune.arguments import checked
from autotune.errors import AutotuneError
from autotune.results.frames import IMPORTED, to_cells
from autotune.results.importers import Source
from autotune.results.loading import File, Part, as_path, listed, merge_newest, warn_of_one_variant
from autotune.results.merging import difference, merge
from autotune.results.model import MODEL, POOLED_MODEL, Results, Status
from autotune.results.pooling import warn_of_distinct_groups
from autotune.results.reading import read_files
from autotune.results.reported import LLAMA_BENCH, MIXED_TEST, REPORTER, by_model, is_reported
from autotune.results.store import Store
from autotune.results.text.columns import Columns
from autotune.results.text.tidy import arch_name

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
    # The axes that a fit will see, given all the files of this import.
    axes: tuple[str, ...] = ()
    # The names of the variants' parameters.
    params: tuple[str, ...] = ()
    # The reason for each column that is neither an axis, a variant nor a parameter.
    skipped: Mapping[str, str] = field(default_factory=dict)


@checked
def import_files(
    files: Mapping[str, File] | Iterable[File | tuple[str, File]],
    out: File,
    *,
    arch: str | None = None,
    ignore: Collection[str] = (),
    variants: Collection[str] = (),
    measure: str | None = None,
    format: str | None = None,
    options: Mapping[str, Any] | None = None,
    params: Collection[str] = (),
) -> list[Imported]:
    """Add the timings in `files` to the store `out`: all of them, or after an error none.

    A file is a path, or a pair of its variant's name and a path. A path may be a folder or a pattern. `arch`
    is for files that state none. `params` names the columns that hold a variant's parameters.
    `variants` and `measure` describe a CSV with a column for each variant, where its titles do not.
    `format` names the importer, which is otherwise detected, and `options` are that importer's own.
    """
    columns, files = Columns(ignore, params), listed(files)
    if not files:
        raise AutotuneError("Name at least one file to import.")
    read = read_files(files, columns, variants=variants, measure=measure, format=format, options=options)
    parts = [(source, _with_arch(results, arch, source.path)) for source, results in read]
    if (ignore or params) and not columns.seen and any(is_reported(each) for _, each in parts):
        raise AutotuneError(
            "--ignore and --params are for CSV columns. To leave out a setting, give --ignore to `fit`."
        )
    columns.refuse_unknown(", ".join(dict.fromkeys(str(source.path) for source, _ in parts)))
    axes = _axes(parts)
    skipped = (
        dict.fromkeys(sorted(filter(columns.is_ignored, columns.seen)), "--ignore names it") | columns.skipped
    )
    with Store(as_path(out), create=True) as store, store.transaction():
        done = [
            Imported(
                source.path,
                results.run.space,
                results.run.arch,
                tuple(each.name for each in results.run.variants),
                len(results.samples),
                _add(store, results, source.path),
                axes[results.run.space, results.run.arch],
                tuple(dict.fromkeys(name for each in results.run.variants for name in each.params)),
                skipped,
            )
            for source, results in parts
        ]
        for run in store.runs().values():
            if (
                run.space == IMPORTED
                and len(run.variants) == 1
                and not any(source.label for source, _ in parts)
            ):
                warn_of_one_variant(run)
    return done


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


def _axes(parts: Sequence[tuple[Source, Results]]) -> dict[tuple[str, str], tuple[str, ...]]:
    """Return the axes of each space and arch. Refuse tables that `load_results` could not merge."""
    groups: dict[tuple[tuple[str, str], str], list[Part]] = {}
    for source, results in parts:
        card = (results.run.space, results.run.arch), results.run.fingerprint.get("device", "")
        groups.setdefault(card, []).append(Part(results, source.path))
    axes = {}
    for (place, _), group in groups.items():
        is_report = is_reported(group[0].results)
        cards = by_model(merge([part.results for part in group]) if is_report else merge_newest(group))
        for each in cards:
            warn_of_distinct_groups(each)
        pooled = (MODEL, "test") if place[0] == LLAMA_BENCH else (POOLED_MODEL,)
        axes[place] = tuple(
            dict.fromkeys(name for each in cards for name in each.run.axes if name not in pooled)
        )
    return axes


def _add(store: Store, results: Results, path: Path) -> int:
    """Add the rows that the store lacks, and return their number."""
    run, samples = results.run, results.samples
    alike = {
        run_id: each
        for run_id, each in store.runs().items()
        if not difference(replace(each, variants=()), run)
    }
    for odd in filter(None, (difference(each, run) for each in alike.values())):
        raise AutotuneError(
            f"{path} and {store.path} differ in {odd}. Rename the variant, or use a new store."
        )
    known = {
        key: count for run_id in alike for key, count in store.memos(run_id).items() if key.startswith(_MEMO)
    }
    fresh: list[int] = []
    memos = {}
    # Stores of format 1 were written without mixed tests and spreads, and their digests must still match.
    is_mixed = samples["n"] == MIXED_TEST if run.space == LLAMA_BENCH else pd.Series(False, samples.index)
    plain = samples.assign(detail=samples["detail"].where(samples["status"] != Status.OK.value, ""))
    hashes = pd.util.hash_pandas_object(plain[sorted(plain)], index=False).to_numpy()
    # Another tuner only appends to its file, which may have thousands of variants.
    is_appended = REPORTER in run.fingerprint and not is_reported(results)
    groups = samples.groupby([is_mixed] if is_appended else [samples["variant"], is_mixed]).indices
    counts = set(known.values())
    for rows in groups.values():
        # A log or a database that has grown since it was imported starts with rows that the store has.
        keys = {n: _MEMO + hashlib.sha256(hashes[rows[:n]]).hexdigest() for n in {*counts, len(rows)}}
        fresh.extend(rows[max((n for n, key in keys.items() if known.get(key) == n), default=0) :])
        memos[keys[len(rows)]] = len(rows)
    new = samples.iloc[fresh]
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
    return len(new)
