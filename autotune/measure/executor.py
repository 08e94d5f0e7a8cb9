"""What a campaign asks of its devices, and the answer of one device in this process."""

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
    """Variants to time on a problem, side by side."""

    problem: Row
    variants: Sequence[VariantSpec]
    deadline: float
    # The earlier times that count towards telling the winner.
    stored: Mapping[str, Sequence[float]] = field(default_factory=dict)
    # The card that the problem has times from, if any, and the other variants that it timed. Another card
    # must time those again.
    card: str | None = None
    others: Sequence[VariantSpec] = ()
    retake: bool = False


@dataclass(frozen=True)
class ContentionStatus:
    """Whether another process is using a card."""

    card: str
    shared: bool = False
    # The problem of each earlier visit that it may have disturbed before it was noticed.
    doubted: tuple[Row, ...] = ()


@dataclass(frozen=True)
class Outcome:
    problem: Row
    # None if no card answered.
    news: ContentionStatus | None
    samples: Mapping[str, Sequence[Sample]]
    failures: Mapping[str, CellError]
    out_of_time: bool = False


class Executor(Protocol):
    """One card, or several that are alike. The methods without a comment are those of a `Runner`."""

    setup: Setup

    @property
    def size(self) -> int:
        """How many jobs it can do at once."""

    def validate(self, problems: Sequence[Row]) -> None: ...

    def source_hash(self, variant: VariantSpec, problems: Sequence[Row]) -> str: ...

    def build(
        self, cells: Sequence[tuple[Row, VariantSpec]], deadline: float, on_progress: OnProgress
    ) -> None: ...

    def visit(self, jobs: Iterable[Job]) -> Iterator[Sequence[Outcome]]:
        """An outcome for each job, in any order. Jobs are taken no sooner than need be."""

    def settle(self, deadline: float) -> Sequence[ContentionStatus]:
        """Have a last look for other processes."""


class LocalExecutor:
    """A executor of one runner. `card` tells it from the others of a fleet."""

    size = 1

    def __init__(
        self, runner: Runner, max_temp_c: float | None = None, patience_s: float = PATIENCE_S, card: str = ""
    ) -> None:
        self.setup, self._card = runner.setup, card
        self.validate, self.source_hash, self.build = runner.validate, runner.source_hash, runner.build
        self._rounds = Rounds(runner, max_temp_c, patience_s)

    def visit(self, jobs: Iterable[Job]) -> Iterator[Sequence[Outcome]]:
        return ([self.do(job)] for job in jobs)

    def do(self, job: Job) -> Outcome:
        moved = job.card not in (None, self._card)
        variants, stored = ([*job.variants, *job.others], {}) if moved else (job.variants, dict(job.stored))
        failures: dict[str, CellError] = {}

        def fail(name: str, error: CellError) -> None:
            if "replay" not in self.setup.fingerprint:
                refuse_full_disk(error.detail)
            stored.pop(name, None)
            failures[name] = error

        try:
            samples = self._rounds.visit(job.problem, variants, stored, job.deadline, fail)
        except OutOfTimeError:
            return Outcome(job.problem, self._news(), {}, failures, out_of_time=True)
        return Outcome(job.problem, self._news(), samples, failures)

    def settle(self, deadline: float) -> Sequence[ContentionStatus]:
        self._rounds.quiet.settle(deadline)
        return [self._news()]

    def _news(self) -> ContentionStatus:
        quiet = self._rounds.quiet
        return ContentionStatus(self._card, quiet.shared, quiet.take_doubted())
