"""The processes that are using a card, according to the vendor's monitoring library."""

from dataclasses import dataclass

# A process counts as busy from this utilisation on. An idle display server stays below it.
BUSY = 0.1


@dataclass(frozen=True)
class Usage:
    """One reading of a card's use. In a container, process ids may be the host's, or may be missing."""

    # The processes that have a context on the card.
    holders: frozenset[int] = frozenset()
    # The processes that ran work since the last reading, or None if the library does not report that.
    worked: frozenset[int] | None = None
    # The processes that have waves running at this instant, as far as the library can see.
    running: frozenset[int] = frozenset()
    # The share of the last sample period in which the card ran anybody's work.
    busy: float | None = None
