"""Opening a card at every seat, forming those that are alike into teams, and keeping the teams manned."""

import itertools
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from autotune.errors import AutotuneError
from autotune.measure.distributed.member import LostError, Member
from autotune.measure.distributed.seats import Seats
from autotune.measure.distributed.service import Order
from autotune.measure.distributed.team import Team
from autotune.results.model import Run
from autotune.runners.protocol import Setup
from autotune.space.workload import Workload
from autotune.sweep.campaign import Swept
from autotune.table import Tool

_log = logging.getLogger(__name__)
_POLL_S = 0.2
# How long the first worker may take to appear, and how long the first card waits for the others to open.
_QUEUE_S, _STRAGGLERS_S = 3600.0, 20.0
_MOST_THREADS = 256


@dataclass(frozen=True)
class Opened:
    """What a card is, and what a sweep on it would be."""

    setup: Setup
    workload: Workload
    run: Run
    toolchain: Mapping[str, Tool]

    @property
    def kind(self) -> str:
        """Each kind gets a run and a table."""
        card = self.run.fingerprint.get("device", "?")
        return card if card == self.run.arch else f"{card} ({self.run.arch})"

    @property
    def traits(self) -> frozenset[tuple[str, str]]:
        """What must agree for cards to share a run."""
        sources = {f"the source of {each.name}": each.source_hash for each in self.run.variants}
        return frozenset({**self.run.fingerprint, **sources}.items())


@dataclass(frozen=True)
class Mission:
    order: Order
    workload_on: Callable[[str], Workload]
    # Sweeps with a team, in a thread of its own. It is told how many kinds of card there are so far.
    lead: Callable[[Team, Opened, int], Swept]
    deadline: float
    # What to say if there are several kinds of card, where that is a mistake.
    one_kind: str | None


class Muster:
    def __init__(self, seats: Seats, mission: Mission) -> None:
        self._seats, self._mission = seats, mission
        self._threads, self._stopping = ThreadPoolExecutor(_MOST_THREADS), threading.Event()
        self._members: dict[str, Member] = {}
        self._opening: dict[Future[Opened], Member] = {}
        self._refused: dict[str, str] = {}
        self._teams: dict[str, tuple[Team, Opened, Future[Swept]]] = {}
        # Why the workload could not be made, which is no worker's fault.
        self._mistake: AutotuneError | None = None
        self._said: set[str] = set()
        self._one_at_a_time = threading.Lock()

    @contextmanager
    def sweep(self) -> Iterator[list[Swept]]:
        """Keeps the cards open. A team that fails lets the others finish, and then its error is raised."""
        try:
            self._enlist(self._first_cards())
            while leads := [lead for _, _, lead in self._teams.values() if not lead.done()]:
                pending: list[Future[Any]] = [*leads, *self._opening]
                wait(pending, _POLL_S, FIRST_COMPLETED)
                if not all(lead.done() for lead in leads):
                    self._enlist(self._roll_call())
            yield [self._teams[kind][2].result() for kind in sorted(self._teams)]
        finally:
            self._stopping.set()
            with ThreadPoolExecutor(_MOST_THREADS) as closers:
                closers.map(Member.close, self._members.values())
            self._threads.shutdown()

    def _first_cards(self) -> dict[Member, Opened]:
        found: dict[Member, Opened] = {}
        start, deadline = time.monotonic(), self._mission.deadline
        give_up, go_on = min(start + _QUEUE_S, max(deadline, start + _STRAGGLERS_S)), None
        for turn in itertools.count():
            found |= self._roll_call()
            now = time.monotonic()
            if found:
                go_on = go_on or now + min(_STRAGGLERS_S, max((deadline - now) / 10, 1))
                if not self._opening or now >= go_on:
                    break
            elif not self._opening and self._refused:
                seat, cause = min(self._refused.items())
                others = f" (and {len(self._refused) - 1} more)" * (len(self._refused) > 1)
                raise self._mistake or AutotuneError(f"{seat}{others}: {cause}")
            elif not self._opening and now >= give_up:
                raise AutotuneError(f"No worker has joined the scheduler in {now - start:.0f} s. Start some.")
            elif not self._opening and turn == 0:
                _log.info("The scheduler has no workers yet. Waiting for the first.")
            if self._opening:
                wait(self._opening, _POLL_S, FIRST_COMPLETED)
            else:
                time.sleep(_POLL_S)
        if self._mission.one_kind and len(kinds := {each.kind for each in found.values()}) > 1:
            raise AutotuneError(f"The cards are {' and '.join(sorted(kinds))}. {self._mission.one_kind}")
        return found

    def _roll_call(self) -> dict[Member, Opened]:
        """Let go of lost members, begin opening the empty seats, and give the cards that have opened."""
        listed, found = self._seats.listed(), {}
        for future in [each for each in self._opening if each.done()]:
            member = self._opening.pop(future)
            try:
                found[member] = future.result()
            except (AutotuneError, LostError) as error:
                member.lost = True
                if member.seat in listed:
                    lost = isinstance(error, LostError)
                    self._refused[member.seat] = f"it was lost at the start: {error}." if lost else str(error)
        for seat, member in list(self._members.items()):
            if member.lost or seat not in listed:
                member.lost = True
                self._threads.submit(self._members.pop(seat).close)
                if member.unfit:
                    self._refused[seat] = ""
        for seat in sorted(listed.keys() - self._members.keys() - self._refused.keys()):
            taken = {each.slot for each in self._members.values() if each.host == listed[seat]}
            slot = next(each for each in itertools.count() if each not in taken)
            member = self._members[seat] = Member(
                seat, listed[seat], slot, self._seats.connect(seat), self._said
            )
            self._opening[self._threads.submit(self._open, member)] = member
        return found

    def _open(self, member: Member) -> Opened:
        where: tuple[Any, ...] = (self._seats.device(member.seat), member.slot, member.seat, member.host)
        setup, member.card = member.call("open", self._mission.order, *where)
        with self._one_at_a_time:
            try:
                workload = self._mission.workload_on(setup.arch)
            except AutotuneError as error:
                self._mistake = error
                raise
        return Opened(setup, workload, *member.call("describe", list(workload)))

    def _enlist(self, found: Mapping[Member, Opened]) -> None:
        """Where cards of one kind differ, the most that agree make the team."""
        votes = Counter(each.traits for each in found.values())
        new: dict[str, tuple[Team, Opened]] = {}
        for member, opened in sorted(found.items(), key=lambda each: (-votes[each[1].traits], each[0].seat)):
            if opened.kind not in {**self._teams, **new}:
                if self._teams and (self._mission.one_kind or time.monotonic() >= self._mission.deadline):
                    self._refuse(member, f"it is the first {opened.kind}, and came after the start.")
                    continue
                new[opened.kind] = Team(opened.setup, self._stopping), opened
            team, first = new.get(opened.kind) or self._teams[opened.kind][:2]
            if differences := sorted({name for name, _ in opened.traits ^ first.traits}):
                self._refuse(
                    member, f"it differs from the other {opened.kind} in {', '.join(differences[:4])}."
                )
            else:
                team.join(member)
        for seat, cause in self._refused.items():
            if cause:
                _log.warning("%s is left out: %s", seat, cause)
                self._refused[seat] = ""
        kinds = len(self._teams) + len(new)
        for kind, (team, opened) in new.items():
            _log.info("Starting on %d x %s.", team.size, kind)
            self._teams[kind] = team, opened, self._threads.submit(self._mission.lead, team, opened, kinds)

    def _refuse(self, member: Member, cause: str) -> None:
        member.lost, self._refused[member.seat] = True, cause
