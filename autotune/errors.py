"""The one exception a user's mistake raises, and the wording its messages share."""

import difflib
from collections.abc import Iterable


class AutotuneError(Exception):
    """Bad input or a missing prerequisite. The message names the place and the fix."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known word, or lists the known ones."""
    words = sorted(known)
    by_lower = {each.lower(): each for each in words}
    if near := difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.7):
        return f"Did you mean {by_lower[near[0]]!r}?"
    if not words:
        return "None is defined."
    return f"Choose from: {', '.join(words[:24])}{', ...' if len(words) > 24 else ''}."
