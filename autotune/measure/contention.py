"""Waiting, within bounds, for another process to leave the card."""

import logging
import time

from autotune.measure.monitor import Contention, ContentionMonitor
from autotune.results.model import Row
from autotune.runners.protocol import UsageProbe

_log = logging.getLogger(__name__)
# The flag of samples that were taken while another process used the card.
DISTURBED = "disturbed"
# The longest wait. All waits together get that much, and this share of the sweep's time.
PATIENCE_S, WAITING_SHARE = 30.0, 0.25
_POLL_S = 0.2


class ContentionGuard:
    def __init__(self, probe: UsageProbe | None, patience_s: float) -> None:
        self._neighbours, self._patience_s = probe and ContentionMonitor(probe), patience_s
        self._started, self._waited_s = time.monotonic(), 0.0
        self._sharing: Contention | None = None
        self._visits: list[tuple[float, Row]] = []
        self._doubted: list[Row] = []
        self._said: set[str] = set()

    @property
    def shared(self) -> bool:
        return self._sharing is not None

    def intrusion(self, deadline: float, *, closely: bool = False) -> bool:
        """Whether another process has begun to use the card since the last look."""
        earlier = self._sharing
        self._sharing = self._neighbours.look(deadline, closely=closely) if self._neighbours else None
        if self._sharing is None or earlier is not None:
            return False
        while self._visits and self._visits[-1][0] >= self._sharing.since:
            self._doubted.append(self._visits.pop()[1])
        return True

    def wait(self, deadline: float) -> bool:
        """Gives whether the card fell quiet."""
        assert self._sharing
        start, who = time.monotonic(), self._sharing.who
        credit_s = self._patience_s + WAITING_SHARE * (start - self._started) - self._waited_s
        end = start + min(self._patience_s, credit_s, WAITING_SHARE * (deadline - start))
        self._say(f"The card is also being used by {who}. Waiting for it, to take the samples again.")
        while self.shared and time.monotonic() + _POLL_S < end:
            time.sleep(_POLL_S)
            self.intrusion(end, closely=True)
        self._waited_s += time.monotonic() - start
        if self.shared:
            self._say(f"The card is still being used by {who}. Going on, and flagging samples `{DISTURBED}`.")
        return not self.shared

    def settle(self, deadline: float) -> None:
        if self.intrusion(deadline, closely=True):
            self.wait(deadline)

    def visited(self, problem: Row) -> None:
        if self._neighbours:
            self._visits.append((time.monotonic(), problem))

    def take_doubted(self) -> tuple[Row, ...]:
        """The problems of the finished visits that have fallen into doubt since the last call."""
        doubted, self._doubted = self._doubted, []
        return tuple(reversed(doubted))

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            _log.warning("%s", message)
