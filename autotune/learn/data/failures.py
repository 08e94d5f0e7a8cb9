"""Keeping a variant away from the problems on which it failed.

The zone becomes a condition of the variant rather than part of the tree. It then holds at any tree size,
and also for a caller who lacks the variants ranked above it.
"""

import re
from collections.abc import Iterator

import numpy as np

from autotune.expr import Expr, parse
from autotune.learn.data.columns import Array, Columns, length, take
from autotune.learn.data.conditions import among

# A variant that fails in more separate places than this is not used at all.
_MOST_ZONES = 200


def failure_condition(problems: Columns, failed: Array, passed: Array) -> Expr | None:
    """Return a condition that is false on each failed problem and up to the nearest that passed."""
    if not failed.any():
        return None
    zones: list[str] = []
    bad, good = take(problems, failed), take(problems, passed)
    left = np.ones(int(failed.sum()), dtype=bool)
    for zone, covered in _ragged_zones(bad, good):
        zones.append(zone)
        left &= ~covered
    while left.any():
        if not passed.any() or len(zones) >= _MOST_ZONES:
            return parse("False")
        zone, covered = _zone(take(bad, left), good)
        zones.append(zone)
        left[np.flatnonzero(left)[covered]] = False
    return parse(" and ".join(map(_negated, zones)))


def _negated(zone: str) -> str:
    return f"{zone.removesuffix(' != 0')} == 0" if re.fullmatch(r"\w+ % \d+ != 0", zone) else f"not ({zone})"


def _ragged_zones(bad: Columns, good: Columns) -> Iterator[tuple[str, Array]]:
    """Yield a zone of all ragged sizes where each one tried has failed, with the failures it explains.

    A size is ragged if it is no multiple of the greatest common divisor of the sizes that passed. That is
    judged on all problems, and then within each value of each category.
    """
    everywhere = ("", np.ones(length(bad), dtype=bool), np.ones(length(good), dtype=bool))
    slices = [everywhere]
    for name, column in bad.items():
        if column.dtype.kind == "U":
            slices += [
                (f"{among(name, [each])} and ", column == each, good[name] == each)
                for each in np.unique(column)
            ]
    for name, column in bad.items():
        unexplained = np.full(len(column), column.dtype.kind == "i")
        for prefix, bad_here, good_here in slices:
            if not (unexplained & bad_here).any() or not good_here.any():
                continue
            passed = good[name][good_here]
            tile = int(np.gcd.reduce(passed))
            if tile > 1 and (ragged := unexplained & bad_here & (column % tile != 0)).any():
                unexplained &= ~ragged
                # A failure above every pass may be one of size as well, and so still needs its range.
                yield f"{prefix}{name} % {tile} != 0", ragged & (column < passed.max())


def _zone(bad: Columns, good: Columns) -> tuple[str, Array]:
    """Return a conjunction true on the first bad problem and no good one, and the bad ones it covers."""
    covered = np.ones(len(next(iter(bad.values()))), dtype=bool)
    tests: list[str] = []
    while remaining := len(next(iter(good.values()))):
        # Rule induction: take the test that keeps the most failures while it sheds the most passes.
        text, keeps_bad, keeps_good = max(
            _tests(bad, good),
            key=lambda test: (test[1] & covered).sum() * np.log((remaining + 1) / (test[2].sum() + 1)),
        )
        tests.append(text)
        covered &= keeps_bad
        good = take(good, keeps_good)
    return " and ".join(tests), covered


def _tests(bad: Columns, good: Columns) -> Iterator[tuple[str, Array, Array]]:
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
