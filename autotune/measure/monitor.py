"""Noticing that another process is using the card.

Where process ids cannot be trusted, the tuner rests: if the card is still busy once the tuner's own work
has left the sensor's window, the work is another process's.
"""

import logging
import math
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autotune.devices.usage import BUSY, Usage
from autotune.runners.protocol import UsageProbe

_log = logging.getLogger(__name__)
# NVML averages over periods of up to a second and reports the last whole one, so a reading may be this old.
_LAG_S = 2.0
_REST_LIMIT_S, _REST_POLL_S = _LAG_S + 0.3, 0.05
# After a reading or a rest, measuring goes on for this many times its duration, and at least for the gap.
_WORK_PER_READING, _WORK_PER_REST, _DISTURBED_WORK_PER_REST = 100, 30, 5
_LEAST_READING_GAP_S, _LEAST_REST_GAP_S = 0.1, 1.0
_MOST_FAILURES = 3


@dataclass(frozen=True)
class Contention:
    who: str
    # The `time.monotonic()` value up to which the card is known to have been quiet.
    since: float


class ContentionMonitor:
    def __init__(self, probe: UsageProbe) -> None:
        self._read, self._own = probe.read, probe.own_pids
        self._contention: Contention | None = None
        self._quiet_at = self._next_reading = self._next_rest = -math.inf
        self._ours: frozenset[int] = frozenset()
        self._ours_since = -math.inf
        self._others: frozenset[int] = frozenset()
        self._hints_help = True
        self._failures = 0

    def look(self, deadline: float, *, force: bool = False) -> Contention | None:
        """Return who else uses the card, between rounds. Without `force` it may be a cached answer."""
        start = time.monotonic()
        if start < self._next_reading and not force:
            return self._contention
        if (usage := self._usage()) is None:
            return self._contention
        now = time.monotonic()
        # The first reading also starts the library, which says nothing about the cost of the next.
        cost_s = now - start if self._next_reading > -math.inf else 0
        self._next_reading = now + max(_LEAST_READING_GAP_S, _WORK_PER_READING * cost_s)
        if (ours := frozenset(self._own())) != self._ours:
            self._ours, self._ours_since = ours, now
        shared = self._by_process(usage)
        if shared is None:
            hinted = bool((usage.running | (frozenset() if ours else usage.worked or set())) & usage.holders)
            if force or now >= self._next_rest or (hinted and self._hints_help and not self._contention):
                shared = self._by_resting(usage, deadline)
                self._hints_help = self._hints_help and not (hinted and shared is False)
        if shared:
            self._contention = self._contention or Contention(self._who(usage), self._quiet_at - _LAG_S)
        elif shared is not None:
            self._contention, self._quiet_at = None, time.monotonic()
        return self._contention

    def _by_process(self, usage: Usage) -> bool | None:
        """Return whether the card is contended, or None if the lists of processes cannot tell."""
        ours, holders, worked = self._ours, usage.holders, usage.worked
        earlier, self._others = self._others, holders - ours
        if not ours:
            return None
        # A worker that was replaced stays in the per-process utilisation for a while.
        steady = time.monotonic() - self._ours_since > 2 * _LAG_S
        if worked is not None and len(worked) > len(ours):
            return True if steady else None
        # Our own ids in the list show that its ids mean the same as ours.
        named = ours <= holders
        if named and steady and worked and worked & self._others & earlier:
            return True
        if self._contention:
            # The per-process utilisation gains one entry a sample period, so its absence proves nothing.
            return None
        if 0 < len(holders) <= len(ours) and (named or not holders & ours):
            return False
        return False if named and worked is not None and worked <= ours else None

    def _by_resting(self, usage: Usage | None, deadline: float) -> bool | None:
        start = time.monotonic()
        while usage and usage.busy is not None and usage.busy >= BUSY:
            if time.monotonic() - start >= _REST_LIMIT_S or time.monotonic() + _REST_POLL_S > deadline:
                break
            time.sleep(_REST_POLL_S)
            usage = self._usage()
        rest_s = time.monotonic() - start
        work_per_rest = _DISTURBED_WORK_PER_REST if rest_s >= _REST_LIMIT_S else _WORK_PER_REST
        self._next_rest = time.monotonic() + max(_LEAST_REST_GAP_S, work_per_rest * rest_s)
        if usage is None or usage.busy is None:
            # With nothing to show that the other process is still at work, it must not hold the sweep up.
            return False if self._contention else None
        return False if usage.busy < BUSY else True if rest_s >= _REST_LIMIT_S else None

    def _usage(self) -> Usage | None:
        if self._failures >= _MOST_FAILURES:
            return None
        try:
            usage = self._read()
        except Exception as error:
            self._failures += 1
            if self._failures == _MOST_FAILURES:
                self._contention = None
                _log.warning("Other processes on the card will go unnoticed: its sensors fail (%s).", error)
            return None
        self._failures = 0
        return usage

    def _who(self, usage: Usage) -> str:
        others = usage.holders - self._ours
        suspects = others & (usage.running | (usage.worked or set())) or others
        if not self._ours <= usage.holders or len(suspects) != 1:
            return "another process"
        [pid] = suspects
        with suppress(OSError):
            name = Path(f"/proc/{pid}/comm").read_text(errors="replace")
            return f"process {pid} ({''.join(filter(str.isprintable, name))})"
        return f"process {pid}"
