"""What a sweep asks of its devices, and the executor for one device in this process."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from autotune.files import refuse_full_disk
from autotune.measure.contention import PATIENCE_S
from autotune.measure.rounds import Rounds
from autotune.results.model import Row
from autotune.runners.protocol import CellError, OnProgress, OutOfTimeError, Runner, Sample, Setup
from autotune.space.model import VariantSpec


@dataclass(frozen=True)
class Job:
    """Variants to time side by side on one problem."""

    problem: Row
    variants: Sequence[VariantSpec]
    deadline: float
    # The problem's earlier times, which the stopping rule counts too.
    stored: Mapping[str, Sequence[float]] = field(default_factory=dict)
    # The card that the problem has times from, if any, and the other variants that it timed there. Another
    # card must time those again.
    card: str | None = None
    others: Sequence[VariantSpec] = ()
    # Whether it replaces samples that another process disturbed.
    retake: bool = False


@dataclass(frozen=True)
class ContentionStatus:
    card: str
    # Whether another process is using the card.
    contended: bool = False
    # The problem of each earlier visit that the process may have disturbed before it was noticed.
    suspects: tuple[Row, ...] = ()


@dataclass(frozen=True)
class Outcome:
    problem: Row
    # None if no card answered.
    contention: ContentionStatus | None
    samples: Mapping[str, Sequence[Sample]]
    failures: Mapping[str, CellError]
    out_of_time: bool = False


class Executor(Protocol):
    """A pool of one or more identical cards. The methods without a docstring are those of a `Runner`."""

    setup: Setup

    @property
    def size(self) -> int:
        """The number of jobs that it can run at once."""

    def validate(self, problems: Sequence[Row]) -> None: ...

    def source_hash(self, variant: VariantSpec, problems: Sequence[Row]) -> str: ...

    def build(
        self, cells: Sequence[tuple[Row, VariantSpec]], deadline: float, on_progress: OnProgress
    ) -> None: ...

    def start_build(self, cells: Sequence[tuple[Row, VariantSpec]]) -> None: ...

    def is_built(self, cells: Sequence[tuple[Row, VariantSpec]]) -> list[bool]: ...

    def visit(self, jobs: Iterable[Job]) -> Iterator[Sequence[Outcome]]:
        """Yield an outcome for each job, in any order. Jobs are drawn only as cards become free."""

    def check_contention(self, deadline: float) -> Sequence[ContentionStatus]:
        """Look for other processes now, and return the status of each card."""


class LocalExecutor:
    """A pool of one, which calls its runner directly. `card` tells it from the other cards of a fleet."""

    size = 1

    def __init__(
        self, runner: Runner, max_temp_c: float | None = None, patience_s: float = PATIENCE_S, card: str = ""
    ) -> None:
        self.setup, self.card = runner.setup, card
        self.validate, self.source_hash, self.build = runner.validate, runner.source_hash, runner.build
        self.start_build, self.is_built = runner.start_build, runner.is_built
        self._rounds = Rounds(runner, max_temp_c, patience_s)

    def visit(self, jobs: Iterable[Job]) -> Iterator[Sequence[Outcome]]:
        return ([self.run(job)] for job in jobs)

    def run(self, job: Job) -> Outcome:
        moved = job.card not in (None, self.card)
        variants, stored = ([*job.variants, *job.others], {}) if moved else (job.variants, dict(job.stored))
        failures: dict[str, CellError] = {}

        def fail(name: str, error: CellError) -> None:
            if not self.setup.recorded:
                refuse_full_disk(error.detail)
            stored.pop(name, None)
            failures[name] = error

        try:
            samples = self._rounds.visit(job.problem, variants, stored, job.deadline, fail)
        except OutOfTimeError:
            return Outcome(job.problem, self._status(), {}, failures, out_of_time=True)
        return Outcome(job.problem, self._status(), samples, failures)

    def check_contention(self, deadline: float) -> Sequence[ContentionStatus]:
        if self._rounds.guard.newly_contended(deadline, force=True):
            self._rounds.guard.wait(deadline)
        return [self._status()]

    def _status(self) -> ContentionStatus:
        return ContentionStatus(self.card, self._rounds.guard.contended, self._rounds.guard.take_suspects())
