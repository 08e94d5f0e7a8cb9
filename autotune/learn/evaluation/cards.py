"""Whether two cards of one arch can share a table."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from autotune.learn.data.columns import Array, group_ids
from autotune.learn.data.measurements import Measurements, summarise
from autotune.results.model import Results
from autotune.table import AxisValue
from autotune.table.values import problem_text

log = logging.getLogger(__name__)

# A variant serves a card if it is within this of the fastest there, beyond noise.
MARGIN = 0.05
# Fewer disputed problems than this share may be outliers.
_LEAST_SHARE = 0.01


@dataclass(frozen=True)
class Dispute:
    """Two cards of one arch, and the problems on which no variant serves both."""

    space: str
    arch: str
    cards: tuple[str, str]
    # The problems on which both cards have a result for the same two variants or more.
    compared: int
    disputed: int
    # The problem on which a common choice costs most, and each card's fastest variant there.
    problem: Mapping[str, AxisValue]
    winners: tuple[str, str]
    # The least regret that a common choice has there on one of them. Infinite if each fails on one.
    regret: float

    def __str__(self) -> str:
        problem = problem_text(self.problem)
        cost = f"takes at least {self.regret:.2f}x the time" if self.regret < np.inf else "fails"
        return (
            f"{self.cards[0]} and {self.cards[1]} are both {self.arch}, and disagree on {self.disputed:,} of "
            f"the {self.compared:,} problems of {self.space} that they share: no variant is within "
            f"{MARGIN:.0%} of the fastest on both. At {problem}, {self.winners[0]} wins on the first and "
            f"{self.winners[1]} on the second, and a common choice {cost} on one of them."
        )


def card_of(results: Results) -> str:
    return results.run.fingerprint.get("device") or "an unnamed card"


def disputes(results: Iterable[Results]) -> list[Dispute]:
    """Return a dispute for each pair of cards that measured one space on one arch and disagree."""
    groups: dict[object, list[Results]] = {}
    for each in results:
        groups.setdefault((each.run.space, each.run.arch, frozenset(each.run.axes.items())), []).append(each)
    found = []
    for group in (each for each in groups.values() if len(each) > 1):
        for (one, ours), (other, theirs) in combinations([(each, summarise(each)) for each in group], 2):
            if card_of(one) != card_of(other) and (dispute := _dispute(one, other, ours, theirs)):
                found.append(dispute)
    return found


def warn_of_disagreeing_cards(results: Iterable[Results]) -> None:
    for each in disputes(results):
        log.warning("%s Keep a table for each.", each)


def _dispute(one: Results, other: Results, ours: Measurements, theirs: Measurements) -> Dispute | None:
    names = [name for name in ours.variants if name in theirs.variants]
    if len(names) < 2:
        return None
    columns = (np.concatenate([column, theirs.problems[name]]) for name, column in ours.problems.items())
    ids = group_ids(columns, len(ours) + len(theirs))
    _, our_rows, their_rows = np.intersect1d(ids[: len(ours)], ids[len(ours) :], return_indices=True)
    # By card, problem and variant.
    log_time, noise = np.stack([_cells(ours, our_rows, names), _cells(theirs, their_rows, names)], axis=1)
    known = ~np.isnan(log_time).any(axis=0)
    log_time = np.where(known, log_time, np.inf)
    compared = (known.sum(axis=1) > 1) & np.isfinite(log_time).any(axis=2).all(axis=0)
    log_time, noise, rows = log_time[:, compared], noise[:, compared], our_rows[compared]

    fastest = log_time.argmin(axis=2, keepdims=True)
    log_regret = log_time - np.take_along_axis(log_time, fastest, axis=2)
    allowed = np.log1p(MARGIN) + np.hypot(noise, np.take_along_axis(noise, fastest, axis=2))
    disputed = ~(log_regret <= allowed).all(axis=0).any(axis=1)
    if not disputed.any() or disputed.mean() < _LEAST_SHARE:
        return None
    cost = log_regret.max(axis=0).min(axis=1)
    worst = np.where(disputed, cost, -1).argmax()
    return Dispute(
        one.run.space,
        one.run.arch,
        (card_of(one), card_of(other)),
        len(rows),
        int(disputed.sum()),
        {name: column[rows[worst]].item() for name, column in ours.problems.items()},
        (names[fastest[0, worst, 0]], names[fastest[1, worst, 0]]),
        float(np.exp(cost[worst])),
    )


def _cells(measurements: Measurements, rows: Array, names: list[str]) -> Array:
    """Return each cell's log time, which is infinite if it failed, stacked on its noise."""
    cells = np.ix_(rows, np.array([measurements.variants.index(name) for name in names]))
    log_time = np.where(measurements.failed[cells], np.inf, measurements.log_time[cells])
    return np.stack([log_time, measurements.noise[cells]])
