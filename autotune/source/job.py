"""What tuning a rule and tuning constants share: the unchanged build, the card and the problems."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.files import write_atomically
from autotune.learn import FitOptions
from autotune.results.model import Row
from autotune.runners import Setup
from autotune.source.bench import AFTER, BEFORE, BuildBench
from autotune.source.builds import Builder
from autotune.source.check import PatchCheck, check_patch
from autotune.source.checkout import Changes
from autotune.source.edits import Templates
from autotune.source.holdout import Problems
from autotune.source.patch import unified_diff
from autotune.source.timings import Timings
from autotune.table.values import problem_text
from autotune.tuning import Tuning
from autotune.whole_model import BeforeAndAfter


@dataclass(frozen=True)
class Proposal:
    """A change, and the evidence for it. `check` is None if nothing changes."""

    changes: Changes
    check: PatchCheck | None
    # Markdown paragraphs that describe the change.
    description: Sequence[str]
    store: Path
    tuning: Tuning | None = None


@dataclass(frozen=True)
class Job:
    builder: Builder
    bench: BuildBench
    stock: Path
    setup: Setup
    templates: Templates
    problems: Problems
    fit_options: FitOptions
    guarded: bool
    out: Path

    def check(self, changes: Changes, changed: Set[Row]) -> PatchCheck | None:
        """Build the patch and time it, or return None if it is empty."""
        if not unified_diff(self.builder.checkout, changes):
            return None
        try:
            patched = self.builder.require("the patch", changes)
        except AutotuneError as error:
            raise self._rejection(changes, str(error)) from error
        return check_patch(self.bench, self.stock, patched, self.problems, changed)

    def swept_times(self, changes: Changes) -> BeforeAndAfter:
        """Return the times of the unchanged and the patched build on the swept problems."""
        patched, swept = self.builder.require("the patch", changes), self.problems.swept
        # Where no shape was held out, the check has these times already.
        timings = Timings(self.bench.compare(self.stock, patched, swept, "check"))
        return {e.problem: (e.before, e.after) for e in timings.speedups(list(swept), BEFORE, AFTER)}

    def refuse_broken(self, changes: Changes, check: PatchCheck | None) -> None:
        """Raise if the patched build fails where the unchanged one does not."""
        if check is not None and check.broken:
            first = check.broken[0]
            problem = problem_text(self.bench.space.problem(first.problem))
            raise self._rejection(
                changes,
                f"The patched build fails on {len(check.broken)} problems that the unchanged one gets right, "
                f"such as {problem} ({first.status.value}: {first.detail}). Add such a problem to the "
                "workload, and run this again.",
            )

    def _rejection(self, changes: Changes, cause: str) -> AutotuneError:
        path = self.bench.folder / "rejected.patch"
        write_atomically(path, unified_diff(self.builder.checkout, changes))
        stale = f" The change.patch in {self.out} is an earlier run's." * (self.out / "change.patch").exists()
        return AutotuneError(f"{cause}\nThe patch is not offered. To study it, see {path}.{stale}")
