"""Keeping a variant away from the problems on which it failed.

The zone becomes a condition of the variant rather than part of the tree. It then holds at any tree size,
and also for a caller who lacks the variants ranked above it.
"""

from collections.abc import Iterator

import numpy as np

from autotune.expr import Expr, parse
from autotune.learn.data.columns import Array, Columns, take
from autotune.learn.data.conditions import among

# A variant that fails in more separate places than this is not used at all.
_MOST_ZONES = 200
_TILES = (2, 4, 8, 16, 32, 64, 128, 256)
# Fewer failures than this share a misalignment by chance.
_FEWEST_MISALIGNED = 3


def failure_condition(problems: Columns, failed: Array, passed: Array) -> Expr | None:
    """Return a condition that is false on each failed problem and up to the nearest that passed."""
    if not failed.any():
        return None
    zones: list[str] = []
    bad, good = take(problems, failed), take(problems, passed)
    left = np.ones(int(failed.sum()), dtype=bool)
    while left.any():
        if not passed.any() or len(zones) == _MOST_ZONES:
            return parse("False")
        zone, covered = _zone(take(bad, left), good)
        zones.append(zone)
        left[np.flatnonzero(left)[covered]] = False
    return parse(" and ".join(f"not ({zone})" for zone in zones))


def _zone(bad: Columns, good: Columns) -> tuple[str, Array]:
    """Return a conjunction true on the first bad problem and no good one, and the bad ones it covers."""
    covered = np.ones(len(next(iter(bad.values()))), dtype=bool)
    tests: list[str] = []
    while remaining := len(next(iter(good.values()))):
        # Rule induction: take the test that keeps the most failures while it sheds the most passes.
        text, keeps_bad, keeps_good = max(
            _tests(bad, good, covered),
            key=lambda test: (test[1] & covered).sum() * np.log((remaining + 1) / (test[2].sum() + 1)),
        )
        tests.append(text)
        covered &= keeps_bad
        good = take(good, keeps_good)
    return " and ".join(tests), covered


def _tests(bad: Columns, good: Columns, covered: Array) -> Iterator[tuple[str, Array, Array]]:
    """Yield each test that holds on the first bad problem, with its masks of bad and good problems."""
    for name, ours in bad.items():
        theirs, value = good[name], ours[0]
        if ours.dtype.kind == "U":
            yield among(name, [value]), ours == value, theirs == value
            continue
        if (theirs < value).any():
            below = theirs[theirs < value].max()
            yield f"{name} > {below}", ours > below, theirs > below
        if (theirs > value).any():
            above = theirs[theirs > value].min()
            yield f"{name} < {above}", ours < above, theirs < above
        for tile in _TILES if ours.dtype.kind == "i" else ():
            misaligned = ours % tile != 0
            if misaligned[0] and len(np.unique(ours[misaligned & covered])) >= _FEWEST_MISALIGNED:
                yield f"{name} % {tile} != 0", misaligned, theirs % tile != 0
