"""The owner's side: check and tune every kernel family on one card, and pack what comes out."""

import logging
import math
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from autotune.arguments import checked
from autotune.contribution.anonymising import Anonymiser
from autotune.contribution.archive import (
    SELFTEST,
    STORE,
    TABLE,
    Manifest,
    SpaceOutcome,
    kernel_spaces,
    write_archive,
)
from autotune.contribution.stores import rewritten
from autotune.doctor import checkup, selftest
from autotune.errors import AutotuneError, suggest
from autotune.files import check_writable
from autotune.results.model import Status
from autotune.space.loading import load_space
from autotune.space.workload import chosen_workload
from autotune.sweep.budget import Budget
from autotune.sweep.sweeping import SweepOptions
from autotune.table.storage import to_json
from autotune.tuning import tune
from autotune.version import VERSION

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Contribution:
    """The file that `contribute` wrote, and how each space fared."""

    path: Path
    spaces: Mapping[str, SpaceOutcome]

    @property
    def passed(self) -> bool:
        return all(each.selftest == "passed" and not each.errors for each in self.spaces.values())


@checked
def contribute(
    out: str | PathLike[str] | None = None,
    *,
    device: str | None = None,
    budget: str = "10m",
    spaces: Sequence[str] = (),
    values: Mapping[str, Sequence[Any]] | None = None,
    progress: bool = False,
) -> Contribution:
    """Run each built-in family's selftest, tune them all within `budget`, and write one file to `out`.

    `spaces` chooses among the families, and `values` narrow the axes of a single one. The file is also
    written if a family fails or the run is interrupted. By default it is `contribution-ARCH.zip`.
    """
    left_s, known = Budget.parse(budget).seconds, kernel_spaces()
    names = list(dict.fromkeys(spaces or known))
    for name in sorted(set(names) - set(known)):
        raise AutotuneError(f"--space: {name!r} is not a built-in space of kernels. {suggest(name, known)}")
    if values and len(names) > 1:
        raise AutotuneError("--set narrows the axes of one space. Name that space with --space.")
    card = checkup(device).chosen()
    assert card.info
    if values:
        # A mistake in the values is reported now, and not after the selftest.
        chosen_workload(load_space(names[0]), card.info.target.facts, None, values)
    path = Path(out or f"contribution-{card.info.target.arch}.zip")
    check_writable(path)
    if path.exists():
        raise AutotuneError(f"{path} exists. Move it away, or name another file with --out.")

    collector = _Collector(names, SweepOptions(device=card.name, values=values or {}, progress=progress))
    try:
        for name in names:
            collector.check(name)
        for done, name in enumerate(names):
            share_s, started = max(left_s, 0) / (len(names) - done), time.monotonic()
            collector.tune(name, f"{share_s:.1f}s" if share_s < math.inf else budget)
            left_s -= time.monotonic() - started
    finally:
        if any(collector.outcomes[name] != SpaceOutcome() for name in names):
            manifest = Manifest(
                release=VERSION,
                arch=card.info.target.arch,
                device=card.info.name,
                fingerprint=collector.anonymiser.fingerprint(card.details),
                spaces=collector.outcomes,
            )
            write_archive(path, manifest, collector.files)
            _log.info("Wrote %s.", path)
    return Contribution(path, collector.outcomes)


class _Collector:
    """Gathers the archive's files. All text passes through the anonymiser on its way in."""

    def __init__(self, names: Sequence[str], options: SweepOptions) -> None:
        self._options, self.anonymiser = options, Anonymiser()
        self.outcomes = {name: SpaceOutcome() for name in names}
        self.files: dict[str, bytes] = {}

    def check(self, name: str) -> None:
        _log.info("Checking %s.", name)
        options = self._options
        types = options.values.get("type", ()) if name == "qmatmul" else ()
        try:
            report = selftest(options.device, space_name=name, types=types, progress=options.progress)
        except AutotuneError as error:
            self._record_error(name, error)
            return
        wrong = [
            variant
            for variant, tally in report.variants.items()
            if any(error.status == Status.WRONG for _, error in tally.failures)
        ]
        self.outcomes[name] = SpaceOutcome(
            selftest="passed" if report.passed else "failed", wrong_variants=wrong
        )
        self.files[f"{name}/{SELFTEST}"] = self.anonymiser.text(f"{report}\n").encode(errors="replace")

    def tune(self, name: str, budget: str) -> None:
        _log.info("Tuning %s for %s.", name, budget)
        with tempfile.TemporaryDirectory() as folder:
            try:
                table = tune(name, folder, replace(self._options, budget=budget)).fit.table
                provenance = {
                    **table.provenance,
                    "fingerprint": self.anonymiser.fingerprint(table.provenance["fingerprint"]),
                    "notes": [self.anonymiser.text(each) for each in table.provenance.get("notes", ())],
                }
                self.files[f"{name}/{TABLE}"] = to_json(replace(table, provenance=provenance)).encode()
            except AutotuneError as error:
                self._record_error(name, error)
            finally:
                for store in Path(folder).glob("results/*.sqlite"):
                    self.files[f"{name}/{STORE}"] = rewritten(store, self.anonymiser)

    def _record_error(self, name: str, error: AutotuneError) -> None:
        _log.warning("%s: %s", name, error)
        errors = [*self.outcomes[name].errors, self.anonymiser.text(str(error))]
        self.outcomes[name] = self.outcomes[name].model_copy(update={"errors": errors})
