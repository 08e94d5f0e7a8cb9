"""Telling the user how far a long fit has come."""

import logging
import time

log = logging.getLogger(__name__)

# A fit of this many cells takes over ten seconds, and reports from its start.
_MANY_CELLS = 50_000
# Any other fit reports once it has run this long.
_QUIET_S = 10.0


class Progress:
    """Call it with the name of each step as the step begins. A short fit stays silent."""

    def __init__(self, problems: int, variants: int) -> None:
        self._subject = f"{problems:,} problems and {variants:,} variants"
        self._is_long, self._start = problems * variants >= _MANY_CELLS, time.monotonic()

    def __call__(self, step: str) -> None:
        if (elapsed := time.monotonic() - self._start) > _QUIET_S or self._is_long:
            log.info("fitting %s: %s (%.0f s so far)", self._subject, step, elapsed)
