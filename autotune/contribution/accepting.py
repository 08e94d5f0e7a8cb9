"""The maintainer's side: validate a stranger's contribution, and file it under results/ and models/."""

import math
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from autotune.arguments import checked
from autotune.checking import check_table
from autotune.contribution.archive import SELFTEST, STORE, TABLE, Manifest, read_archive
from autotune.contribution.stores import rewritten
from autotune.devices import plugin_for_arch
from autotune.errors import AutotuneError
from autotune.files import check_folder, write_atomically
from autotune.results.model import Cell, Run, Status
from autotune.results.store import Store
from autotune.table import Table, load_table
from autotune.table.display import visible
from autotune.table.placement import file_name
from autotune.table.storage import from_json, to_json


@dataclass(frozen=True)
class Acceptance:
    """What `accept` found, and the files that it wrote or would write."""

    arch: str
    device: str
    # For each space, sentences for the reviewer.
    remarks: Mapping[str, tuple[str, ...]]
    # The spaces whose table is not filed, because a kernel gave wrong outputs or has changed since.
    held_back: tuple[str, ...]
    files: tuple[Path, ...]


@checked
def accept(
    contribution: str | PathLike[str],
    into: str | PathLike[str] = ".",
    *,
    replace: bool = False,
    dry_run: bool = False,
) -> Acceptance:
    """Validate a file of `contribute`, and put its contents in results/ and models/ of the checkout `into`.

    Nothing is written unless all of it is valid. Earlier files of the same card are kept, unless `replace`.
    """
    root = Path(into)
    if not ((root / "results").is_dir() and (root / "models").is_dir()):
        raise AutotuneError(f"{root} lacks results/ or models/. Name the root of a checkout with --into.")
    with _naming(contribution):
        manifest, files = read_archive(Path(contribution))
        if not plugin_for_arch(manifest.arch):
            raise AutotuneError(f"{manifest.arch!r} is not the arch of any kind of device.")
        reviews = {space: _Review(manifest, space, files) for space in manifest.spaces}

    outputs: dict[Path, bytes] = {}
    for space, review in reviews.items():
        stem = _stem(root, space, manifest)
        places = {
            SELFTEST: root / "results" / space / f"{_card_stem(manifest)}-selftest.txt",
            STORE: root / "results" / space / f"{stem}.sqlite",
            TABLE: root / "models" / space / f"{stem}.json",
        }
        outputs |= {places[name]: content for name, content in review.files.items()}
    for path in outputs:
        check_folder(path.parent)
        if path.exists() and not replace:
            raise AutotuneError(f"{path} exists, from the same kind of card. Pass --replace to overwrite it.")
    for path, content in () if dry_run else outputs.items():
        # A store is never overwritten directly.
        write_atomically(draft := path.with_name(f".{path.name}.new"), content)
        draft.replace(path)
    remarks = {space: tuple(review.remarks) for space, review in reviews.items()}
    held_back = tuple(space for space, review in reviews.items() if review.held_back)
    return Acceptance(manifest.arch, manifest.device, remarks, held_back, tuple(outputs))


class _Review:
    """One space's files, each parsed and written anew, so that only what we understand is kept."""

    def __init__(self, manifest: Manifest, space: str, given: Mapping[str, bytes]) -> None:
        self._manifest, self._space, outcome = manifest, space, manifest.spaces[space]
        self.files: dict[str, bytes] = {}
        self.remarks = [f"selftest {outcome.selftest}", *outcome.errors]
        self.held_back = False
        self._runs: list[Run] = []
        for name, review in ((SELFTEST, self._selftest), (STORE, self._store), (TABLE, self._table)):
            if (content := given.get(f"{space}/{name}")) is not None:
                with _naming(f"{space}/{name}"):
                    review(content)
        if outcome.selftest != "not run" and SELFTEST not in self.files:
            raise AutotuneError(f"{space}/{SELFTEST} is missing.")

    def _selftest(self, content: bytes) -> None:
        lines = content.decode(errors="replace").strip().split("\n")
        if lines[-1].startswith("PASSED") != (self._manifest.spaces[self._space].selftest == "passed"):
            raise AutotuneError("its verdict is not that of the manifest.")
        self.files[SELFTEST] = "".join(f"{visible(line)}\n" for line in lines).encode()

    def _store(self, content: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, STORE)).write_bytes(content)
            clean = rewritten(path)
            with Store(path) as store:
                runs = store.runs()
                cells = [cell for run_id in runs for cell in store.cells(run_id)]
        self._runs = list(runs.values())
        for run in self._runs:
            self._require_same_card(run.space, run.arch, run.fingerprint.get("device"))
        if not all(_is_plausible(cell) for cell in cells):
            raise AutotuneError("it has times or weights that are missing, negative or not finite.")
        if cells:
            self.files[STORE] = clean
        odd = Counter(word for cell in cells for word in (cell.status.value, *cell.flags) if word != "ok")
        self.remarks.append(
            ", ".join([f"{len(cells):,} cells", *(f"{n:,} {word}" for word, n in odd.items())])
        )

    def _table(self, content: bytes) -> None:
        table = from_json(content.decode(errors="replace"))
        self._require_same_card(table.space, table.arch, table.provenance.get("device"))
        if STORE not in self.files or not any(_was_fitted_to(table, run) for run in self._runs):
            raise AutotuneError("its variants or fingerprint are not those of the results beside it.")
        outcome = self._manifest.spaces[self._space]
        causes = [f"{name} gave wrong outputs in the selftest" for name in outcome.wrong_variants]
        causes += ["the selftest did not run"] * (outcome.selftest == "not run")
        if causes := causes or list(check_table(table, self._space, device="none").stale):
            self.held_back = True
            self.remarks.append(f"the table is held back: {'; '.join(causes)}")
        else:
            self.files[TABLE] = to_json(table).encode()

    def _require_same_card(self, *found: object) -> None:
        if found != (expected := (self._space, self._manifest.arch, self._manifest.device)):
            raise AutotuneError("it is of {} on {} ({}), and not of {} on {} ({}).".format(*found, *expected))


def _is_plausible(cell: Cell) -> bool:
    timed = bool(cell.times) or cell.status != Status.OK
    return timed and all(0 < each < math.inf for each in cell.times) and 0 <= cell.weight < math.inf


def _was_fitted_to(table: Table, run: Run) -> bool:
    measured = {(each.name, each.source_hash) for each in run.variants if each.source_hash}
    same_variants = {(each.name, each.source_hash) for each in table.variants} <= measured
    return same_variants and table.provenance.get("fingerprint") == run.fingerprint


def _card_stem(manifest: Manifest) -> str:
    return f"{manifest.arch}.{file_name(manifest.device)}"


def _stem(root: Path, space: str, manifest: Manifest) -> str:
    """Return `ARCH`, or `ARCH.DEVICE` if the table or the results of another card have that name."""
    devices = []
    if (table := root / "models" / space / f"{manifest.arch}.json").exists():
        devices.append(load_table(table).provenance.get("device"))
    if (results := root / "results" / space / f"{manifest.arch}.sqlite").exists():
        with Store(results) as store:
            devices += [run.fingerprint.get("device") for run in store.runs().values()]
    return manifest.arch if all(each == manifest.device for each in devices) else _card_stem(manifest)


@contextmanager
def _naming(place: object) -> Iterator[None]:
    try:
        yield
    except AutotuneError as error:
        raise AutotuneError(f"{place}: {error}") from error
