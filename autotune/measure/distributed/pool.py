"""An executor over identical cards. The cluster picks the card for a batch, among those that may run it."""

import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import suppress
from functools import cache
from typing import Any

from autotune.errors import AutotuneError
from autotune.measure.distributed.fleet import Device, FaultyWorkerError, Fleet
from autotune.measure.executor import ContentionStatus, Job, Outcome
from autotune.results.model import Row, Status
from autotune.runners.protocol import CellError, OnProgress, OutOfTimeError, Setup
from autotune.space.model import VariantSpec

# A batch holds about this much work, so that the round trip costs little and neighbours share their weights.
_BATCH_S, _LARGEST_BATCH = 0.4, 64
# How long a pool with no card left waits for one, and how long past a deadline it waits for an answer.
_REPLACEMENT_S, _GRACE_S = 60.0, 1.0
_POLL_S, _MOST_LOSSES = 0.1, 2


class DevicePool:
    def __init__(self, fleet: Fleet, kind: str, setup: Setup) -> None:
        self.setup, self._fleet, self._kind = setup, fleet, kind
        self._objection = cache(lambda problems: self._ask("objection", problems))
        self._job_s = math.inf
        self._contended: dict[str, bool] = {}

    @property
    def size(self) -> int:
        return max(len(self._fleet.of_kind(self._kind)), 1)

    def validate(self, problems: Sequence[Row]) -> None:
        if objection := self._objection(tuple(problems)):
            raise AutotuneError(objection)

    def source_hash(self, variant: VariantSpec, problems: Sequence[Row]) -> str:
        return self._ask("source_hash", variant, problems)

    def build(
        self, cells: Sequence[tuple[Row, VariantSpec]], deadline: float, on_progress: OnProgress
    ) -> None:
        """Compile once on each machine, since its cards share a cache."""
        builders = {each.host: worker for worker, each in self._fleet.of_kind(self._kind).items() if cells}
        self._ask_each(builders.values(), deadline, "build", cells, deadline, on_progress=on_progress)

    def start_build(self, cells: Sequence[tuple[Row, VariantSpec]]) -> None:
        """Do nothing: a pool compiles only in `build`."""

    def is_built(self, cells: Sequence[tuple[Row, VariantSpec]]) -> list[bool]:
        return [True] * len(cells)

    def check_contention(self, deadline: float) -> Sequence[ContentionStatus]:
        with suppress(OutOfTimeError):
            answers = self._ask_each(self._fleet.of_kind(self._kind), deadline, "check_contention", deadline)
            return [status for each in answers for status in each]
        return []

    def visit(self, jobs: Iterable[Job]) -> Iterator[Sequence[Outcome]]:
        queue, running, done = _Queue(iter(jobs)), dict["Future[Any]", list[Job]](), list[Outcome]()
        while True:
            size = max(1, min(int(_BATCH_S / self._job_s), _LARGEST_BATCH))
            while len(running) < self.size and (batch := queue.take(size, self.size, self._busy(running))):
                try:
                    running[self._submit(self._eligible(batch[0]), "run", batch)] = batch
                except OutOfTimeError:
                    done += map(_too_late, batch)
            # After submitting, so that no card waits for the store.
            if done:
                yield done
                done = []
            elif not running:
                return
            finished = wait(running, _POLL_S, FIRST_COMPLETED).done
            for future, batch in list(running.items()):
                if future in finished:
                    done += self._collect(future, running.pop(future), queue)
                elif time.monotonic() > max(job.deadline for job in batch) + _GRACE_S:
                    done += map(_too_late, running.pop(future))

    def _busy(self, running: Mapping[Any, list[Job]]) -> set[str]:
        wanted = {batch[0].card for batch in running.values()}
        return {each.card for each in self._fleet.of_kind(self._kind).values() if each.card in wanted}

    def _eligible(self, job: Job) -> Collection[str]:
        """Return the workers that may run the job: its problem's card, or for a retake the quiet cards."""
        devices = self._await_devices(job.deadline)
        own = [worker for worker, each in devices.items() if each.card == job.card]
        quiet = [worker for worker, each in devices.items() if not self._contended.get(each.card)]
        return own or (job.retake and quiet) or devices

    def _collect(self, future: "Future[Any]", batch: list[Job], queue: "_Queue") -> list[Outcome]:
        try:
            outcomes, job_s = future.result()
        except FaultyWorkerError:
            if not self._fleet.of_kind(self._kind):
                raise
            queue.put_back(batch)
            return []
        except ConnectionError as error:
            if self._fleet.closed:
                raise
            # Workers often go together. One that is gone already must not count as a problem's second loss.
            with suppress(OutOfTimeError):
                self._ask_each(self._fleet.of_kind(self._kind), batch[0].deadline, "objection", [])
            queue.losses.update(job.problem for job in batch)
            if queue.losses[(job := batch[0]).problem] < _MOST_LOSSES:
                queue.put_back(batch)
                return []
            cause = CellError(Status.CRASHED, f"two workers were lost on this problem; the second: {error}")
            return [Outcome(job.problem, None, {}, {each.name: cause for each in job.variants})]
        self._job_s, status = max(job_s, 1e-6), outcomes[-1].contention
        self._contended[status.card] = status.contended
        queue.put_back(batch[len(outcomes) :])
        return outcomes

    def _submit(self, workers: Collection[str], method: str, *arguments: Any) -> "Future[Any]":
        return self._fleet.threads.submit(self._fleet.call, workers, method, *arguments)

    def _ask(self, method: str, *arguments: Any) -> Any:
        for _ in range(_MOST_LOSSES):
            try:
                return self._fleet.call(self._await_devices(math.inf), method, *arguments)
            except ConnectionError as error:
                cause = error
        raise AutotuneError(f"Two workers were lost in a row: {cause}. The same command resumes.")

    def _ask_each(
        self, workers: Iterable[str], deadline: float, *call: Any, on_progress: OnProgress | None = None
    ) -> list[Any]:
        """Return the answers of the workers that give one."""
        asked, answers = [self._submit([worker], *call) for worker in workers], []
        while waiting := wait(asked, 1).not_done:
            if time.monotonic() > deadline:
                raise OutOfTimeError
            if on_progress:
                on_progress(len(asked) - len(waiting), len(asked))
        for future in asked:
            try:
                answers.append(future.result())
            except (FaultyWorkerError, ConnectionError) as error:
                if isinstance(error, FaultyWorkerError) and not self._fleet.of_kind(self._kind):
                    raise
        return answers

    def _await_devices(self, deadline: float) -> dict[str, Device]:
        give_up = time.monotonic() + _REPLACEMENT_S
        while not self._fleet.closed:
            if time.monotonic() >= deadline:
                raise OutOfTimeError
            if devices := self._fleet.of_kind(self._kind):
                return devices
            if time.monotonic() > give_up:
                raise AutotuneError(
                    f"Every worker with a {self.setup.fingerprint.get('device')} was lost, and no other came "
                    f"in {_REPLACEMENT_S:g} s. What was finished is kept, and the same command resumes."
                )
            time.sleep(_POLL_S)
        raise CancelledError


class _Queue:
    """Groups jobs into batches that the same cards may run. Jobs are drawn only as batches need them."""

    def __init__(self, jobs: Iterator[Job]) -> None:
        self._jobs, self.losses = jobs, Counter[Row]()
        self._waiting: dict[tuple[str | None, bool, Row | None], deque[Job]] = defaultdict(deque)

    def take(self, size: int, cards: int, busy: Collection[str]) -> list[Job]:
        """Return at most `size` jobs, leaving a share for the other `cards`, and none for a `busy` card."""
        while True:
            ready = [jobs for (card, *_), jobs in self._waiting.items() if jobs and card not in busy]
            if sum(map(len, ready)) >= size * cards or not (job := next(self._jobs, None)):
                break
            self._group(job).append(job)
        jobs = max(ready, key=len, default=deque())
        return [jobs.popleft() for _ in range(min(size, math.ceil(len(jobs) / cards)))]

    def put_back(self, jobs: Sequence[Job]) -> None:
        for job in reversed(jobs):
            self._group(job).appendleft(job)

    def _group(self, job: Job) -> deque[Job]:
        # A job whose worker was lost runs alone, which shows whether it is the cause.
        return self._waiting[job.card, job.retake, job.problem if self.losses[job.problem] else None]


def _too_late(job: Job) -> Outcome:
    return Outcome(job.problem, None, {}, {}, out_of_time=True)
