"""Waiting, within bounds, for another process to leave the card."""

import logging
import time

from autotune.measure.monitor import Contention, ContentionMonitor
from autotune.results.model import Row
from autotune.runners.protocol import UsageProbe

_log = logging.getLogger(__name__)
# The flag of samples that were taken while another process used the card.
DISTURBED = "disturbed"
# The longest wait. All waits together may take that long plus this share of the sweep's time.
PATIENCE_S, WAITING_SHARE = 30.0, 0.25
_POLL_S = 0.2


class ContentionGuard:
    """Follows the monitor's readings for one card, and remembers which visits they put in question."""

    def __init__(self, probe: UsageProbe | None, patience_s: float) -> None:
        self._monitor, self._patience_s = probe and ContentionMonitor(probe), patience_s
        self._started, self._waited_s = time.monotonic(), 0.0
        self._contention: Contention | None = None
        self._visits: list[tuple[float, Row]] = []
        self._suspects: list[Row] = []
        self._warned: set[str] = set()

    @property
    def contended(self) -> bool:
        return self._contention is not None

    def newly_contended(self, deadline: float, *, force: bool = False) -> bool:
        """Return whether another process has begun to use the card since the last look."""
        earlier = self._contention
        self._contention = self._monitor.look(deadline, force=force) if self._monitor else None
        if self._contention is None or earlier is not None:
            return False
        while self._visits and self._visits[-1][0] >= self._contention.since:
            self._suspects.append(self._visits.pop()[1])
        return True

    def wait(self, deadline: float) -> bool:
        """Wait for the other process, and return whether the card became quiet."""
        assert self._contention
        start, who = time.monotonic(), self._contention.who
        credit_s = self._patience_s + WAITING_SHARE * (start - self._started) - self._waited_s
        end = start + min(self._patience_s, credit_s, WAITING_SHARE * (deadline - start))
        self._warn_once(f"The card is also being used by {who}. Waiting for it, to take the samples again.")
        while self.contended and time.monotonic() + _POLL_S < end:
            time.sleep(_POLL_S)
            self.newly_contended(end, force=True)
        self._waited_s += time.monotonic() - start
        if self.contended:
            self._warn_once(
                f"The card is still being used by {who}. Going on, and flagging samples `{DISTURBED}`."
            )
        return not self.contended

    def visited(self, problem: Row) -> None:
        if self._monitor:
            self._visits.append((time.monotonic(), problem))

    def take_suspects(self) -> tuple[Row, ...]:
        """Return, once, the problems of finished visits that another process may have disturbed."""
        suspects, self._suspects = self._suspects, []
        return tuple(reversed(suspects))

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            _log.warning("%s", message)
