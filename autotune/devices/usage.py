"""Who is using a card, as the vendor's monitoring library tells it."""

from dataclasses import dataclass

# Work for less than this share of the time does not count. An idle display server stays under it.
BUSY = 0.1


@dataclass(frozen=True)
class Usage:
    """One reading. In a container the process ids may be the host's, and may be missing from any set."""

    # The processes that have a context on the card.
    holders: frozenset[int] = frozenset()
    # Those that did work since the last reading. None where the library keeps no such account.
    worked: frozenset[int] | None = None
    # Those that have waves on the card at this instant, as far as the library can see.
    running: frozenset[int] = frozenset()
    # The share of the last sample period in which the card ran anybody's work.
    busy: float | None = None
