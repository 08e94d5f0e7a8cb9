"""Bringing other programs' files into a store."""

import hashlib
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from autotune.errors import AutotuneError, suggest
from autotune.results.frames import to_cells
from autotune.results.importers.recognition import Source, read
from autotune.results.loading import refuse_unknown_columns
from autotune.results.merging import merge, refuse_false_axes
from autotune.results.model import Results, Run
from autotune.results.reported import is_reported
from autotune.results.store import Store
from autotune.results.tidy import MEASURES, arch_name

log = logging.getLogger(__name__)

_File: TypeAlias = str | PathLike[str]
# Opens the key of a memo that holds the number of rows behind a digest.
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
    files: Iterable[_File | tuple[str, _File]],
    out: _File,
    *,
    arch: str | None = None,
    ignore: Collection[str] = (),
    variants: Collection[str] = (),
    measure: str | None = None,
) -> list[Imported]:
    """Add the timings in `files` to the store `out`: all of them, or after an error none.

    A file is a path, or a pair of its variant's name and a path. `arch` is for files that state none.
    `variants` and `measure` describe a CSV with a column a variant, where its titles do not.
    """
    if measure is not None and measure not in MEASURES:
        raise AutotuneError(f"--measure: there is no measure {measure!r}. {suggest(measure, MEASURES)}")
    pairs = [each if isinstance(each, tuple) else (None, each) for each in files]
    sources = [Source(Path(path), label, ignore, variants, measure) for label, path in pairs]
    parts = [(source, _with_arch(each, arch, source.path)) for source in sources for each in read(source)]
    if ignore and any(is_reported(each) for _, each in parts) and not any(each.columns for each in sources):
        raise AutotuneError(
            "--ignore is for CSV columns. To leave out a setting of these files, give it to `fit`."
        )
    refuse_unknown_columns(
        ignore,
        {title for each in sources for title in each.columns},
        ", ".join(str(each.path) for each in sources),
    )
    _refuse_namesakes(parts)
    _refuse_unlike(parts)
    with Store(Path(out), create=True) as store, store.transaction():
        return [
            Imported(
                source.path,
                results.run.space,
                results.run.arch,
                tuple(each.name for each in results.run.variants),
                len(results.samples),
                _add(store, results),
            )
            for source, results in parts
        ]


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
    """Files such as a/bench.json and b/bench.json would become repeats of one variant."""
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
    groups: dict[tuple[str, str], list[tuple[Source, Results]]] = {}
    for source, results in parts:
        if not is_reported(results):
            groups.setdefault((results.run.space, results.run.arch), []).append((source, results))
    for group in groups.values():
        (first, ours), *others = group
        for source, theirs in others:
            if _identity(ours.run) != _identity(theirs.run):
                odd = ", ".join(sorted(ours.run.axes.keys() ^ theirs.run.axes.keys())) or "what they measure"
                raise AutotuneError(
                    f"{first.path} and {source.path} differ in {odd}. Make them alike, or give each a "
                    "store of its own."
                )
        refuse_false_axes(merge([each for _, each in group]), ", ".join(str(each.path) for each, _ in group))


def _identity(run: Run) -> tuple[str, str, set[str], str, Mapping[str, str]]:
    return run.space, run.arch, set(run.axes), run.unit, dict(run.fingerprint)


def _add(store: Store, results: Results) -> int:
    run = results.run
    alike = {run_id: each for run_id, each in store.runs().items() if _identity(each) == _identity(run)}
    known = {
        key: count for run_id in alike for key, count in store.memos(run_id).items() if key.startswith(_MEMO)
    }
    fresh, memos = [], {}
    for _, rows in results.samples.groupby("variant"):
        # A log or a database that has grown since it was imported starts with rows that the store has.
        hashes = pd.util.hash_pandas_object(rows[sorted(rows)], index=False).to_numpy()
        keys = {
            count: _MEMO + hashlib.sha256(hashes[:count]).hexdigest()
            for count in {*known.values(), len(rows)}
        }
        fresh.append(
            rows[max((count for count, key in keys.items() if known.get(key) == count), default=0) :]
        )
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
    return len(new)
