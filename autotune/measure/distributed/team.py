"""Cards that are alike, sharing the problems of one campaign."""

import logging
import math
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any, NamedTuple

from autotune.errors import AutotuneError
from autotune.measure.distributed.member import LostError, Member
from autotune.measure.executor import ContentionStatus, Job, Outcome
from autotune.results.model import Row, Status
from autotune.runners.protocol import CellError, OnProgress, OutOfTimeError, Setup
from autotune.space.model import VariantSpec

_log = logging.getLogger(__name__)
# A card is dealt about this much work at once, so that the round trip costs little.
_HAND_S, _LARGEST_HAND = 0.4, 64
_POLL_S, _SHOWN_AFTER_S = 0.1, 2.0
# How long a team with no card left waits for one, and how long past a deadline it waits for an answer.
_REPLACEMENT_S, _GRACE_S = 60.0, 1.0
_MOST_LOSSES = 2


class StoppedError(Exception):
    """The sweep is being given up, so the loss of a worker says nothing about its problem."""


class _Hand(NamedTuple):
    member: Member
    jobs: list[Job]
    ping: "Future[Any] | None"


class Team:
    """A `Executor`. Members may join from another thread."""

    def __init__(self, setup: Setup, stopping: threading.Event) -> None:
        self.setup, self._stopping = setup, stopping
        self._members: list[Member] = []
        self._vetted: dict[tuple[Row, ...], str | None] = {}
        self._job_s = math.inf
        self._alone_since: float | None = None

    @property
    def size(self) -> int:
        return max(len(self._live()), 1)

    def join(self, member: Member) -> None:
        self._members.append(member)

    def validate(self, problems: Sequence[Row]) -> None:
        if (key := tuple(problems)) not in self._vetted:
            self._vetted[key] = self._ask("validate", problems)
        if objection := self._vetted[key]:
            raise AutotuneError(objection)

    def source_hash(self, variant: VariantSpec, problems: Sequence[Row]) -> str:
        return self._ask("source_hash", variant, problems)

    def build(
        self, cells: Sequence[tuple[Row, VariantSpec]], deadline: float, on_progress: OnProgress
    ) -> None:
        """Once on each machine, whose cards share its cache. A card compiles what it then lacks."""
        builders = {each.host: each for each in self._live() if cells}.values()
        asked = {member.start("build", cells, deadline): member for member in builders}
        if slow := wait(asked, min(_SHOWN_AFTER_S, max(deadline - time.monotonic(), 0))).not_done:
            on_progress(0, len(asked))
        self._answers(asked, deadline)
        if slow:
            on_progress(len(asked), len(asked))

    def settle(self, deadline: float) -> Sequence[ContentionStatus]:
        with suppress(OutOfTimeError):
            asked = {member.start("settle", deadline): member for member in self._live()}
            return [news for each in self._answers(asked, deadline) for news in each]
        return []

    def visit(self, jobs: Iterable[Job]) -> Iterator[Sequence[Outcome]]:
        queue = _Queue(iter(jobs))
        running: dict[Future[Any], _Hand] = {}
        ready: list[Outcome] = []
        while True:
            live, busy = self._live(), [each.member for each in running.values()]
            size = max(1, min(int(_HAND_S / self._job_s), _LARGEST_HAND))
            for member in live:
                if member not in busy and (hand := queue.deal(member, live, size)):
                    # Workers often go together, and one that is gone already is not the problem's second.
                    ping = member.start("ping") if queue.losses[hand[0].problem] else None
                    running[member.start("do", hand)] = _Hand(member, hand, ping)
            # After dealing, so that no card waits for the store.
            if ready:
                yield ready
                ready = []
            if running:
                for future in wait(running, _POLL_S, FIRST_COMPLETED).done:
                    ready += self._collect(future, running.pop(future), queue)
                for future, dealt in list(running.items()):
                    if time.monotonic() > max(job.deadline for job in dealt.jobs) + _GRACE_S:
                        ready += map(_too_late, running.pop(future).jobs)
            elif queue.is_empty():
                return
            else:
                self._await_members()
            ready += map(_too_late, queue.expired())

    def _collect(self, future: "Future[Any]", dealt: _Hand, queue: "_Queue") -> list[Outcome]:
        member, hand, ping = dealt
        try:
            outcomes, job_s = future.result()
        except AutotuneError as error:
            self._dismiss(member, error)
            queue.give_back(hand)
            return []
        except LostError as error:
            self._dismiss(member, error)
            if not (ping and ping.exception()):
                queue.losses.update(job.problem for job in hand)
            queue.give_back([job for job in hand if queue.losses[job.problem] < _MOST_LOSSES])
            cause = CellError(Status.CRASHED, f"two workers were lost on this problem; the second: {error}")
            return [
                Outcome(job.problem, None, {}, {each.name: cause for each in job.variants})
                for job in hand
                if queue.losses[job.problem] >= _MOST_LOSSES
            ]
        self._job_s, member.shared = max(job_s, 1e-6), outcomes[-1].news.shared
        queue.give_back(hand[len(outcomes) :])
        return outcomes

    def _ask(self, method: str, *arguments: Any) -> Any:
        for _ in range(_MOST_LOSSES):
            while not (live := self._live()):
                self._await_members()
            try:
                return live[0].start(method, *arguments).result()
            except LostError as error:
                self._dismiss(live[0], cause := error)
        raise AutotuneError(f"Two workers were lost in a row: {cause}. The same command resumes.")

    def _answers(self, asked: Mapping["Future[Any]", Member], deadline: float) -> list[Any]:
        """Of those that give one."""
        answers = []
        for future, member in asked.items():
            left_s = deadline + _GRACE_S - time.monotonic()
            try:
                answers.append(future.result(left_s if left_s < math.inf else None))
            except TimeoutError as error:
                raise OutOfTimeError from error
            except (AutotuneError, LostError) as error:
                self._dismiss(member, error)
        return answers

    def _live(self) -> list[Member]:
        if self._stopping.is_set():
            raise StoppedError
        if live := [each for each in self._members if not each.lost]:
            self._alone_since = None
        return live

    def _dismiss(self, member: Member, error: Exception) -> None:
        member.unfit, member.lost = isinstance(error, AutotuneError), True
        if not self._live() and member.unfit:
            raise AutotuneError(f"{member.seat}: {error}") from error
        if member.unfit:
            _log.warning("%s is left out from here on: %s", member.seat, error)
        else:
            _log.warning("%s was lost (%s). Its unfinished problems are done again.", member.seat, error)

    def _await_members(self) -> None:
        self._alone_since = self._alone_since or time.monotonic()
        if time.monotonic() - self._alone_since > _REPLACEMENT_S:
            raise AutotuneError(
                f"Every worker with a {self.setup.fingerprint.get('device')} was lost, and no other came in "
                f"{_REPLACEMENT_S:g} s. What was finished is kept, and the same command resumes."
            )
        time.sleep(_POLL_S)


class _Queue:
    """Jobs wait for the card that has their problem's other times, or under None for any card."""

    def __init__(self, jobs: Iterator[Job]) -> None:
        self._jobs = jobs
        self._waiting: dict[str | None, deque[Job]] = defaultdict(deque)
        self.losses: Counter[Row] = Counter()

    def deal(self, member: Member, live: Sequence[Member], size: int) -> list[Job]:
        """ContentionMonitor, which share their weights. A lost job goes alone, to show if it is to blame."""
        cards, own, common = {each.card for each in live}, self._waiting[member.card], self._waiting[None]
        for card in self._waiting.keys() - {None, *cards}:
            common.extendleft(reversed(self._waiting.pop(card)))
        calm = [each.card for each in live if not each.shared]
        while len(own) < size and len(common) < size * len(live) and (job := next(self._jobs, None)):
            if job.retake and 0 < len(calm) < len(live):
                self._waiting[min(calm, key=lambda card: len(self._waiting[card]))].append(job)
            else:
                self._waiting[job.card if job.card in cards else None].append(job)
        source, hand = own or common, list[Job]()
        while source and len(hand) < (
            size if source is own else min(size, (len(hand) + len(source)) / len(live))
        ):
            if hand and (self.losses[source[0].problem] or self.losses[hand[0].problem]):
                break
            hand.append(source.popleft())
        return hand

    def give_back(self, jobs: Sequence[Job]) -> None:
        for job in reversed(jobs):
            self._waiting[job.card].appendleft(job)

    def expired(self) -> Iterator[Job]:
        for waiting in self._waiting.values():
            while waiting and waiting[0].deadline <= time.monotonic():
                yield waiting.popleft()

    def is_empty(self) -> bool:
        if not any(self._waiting.values()) and (job := next(self._jobs, None)):
            self.give_back([job])
        return not any(self._waiting.values())


def _too_late(job: Job) -> Outcome:
    return Outcome(job.problem, None, {}, {}, out_of_time=True)
