"""Which cells next."""

import math
import sys
import time
from collections.abc import Iterable, Iterator

from autotune.results.model import Row
from autotune.search.crossovers import Crossovers
from autotune.search.initial_design import even_order
from autotune.search.regions import size_of
from autotune.space.model import VariantSpec
from autotune.sweep.campaign import Campaign, Visit

# The first cover ends at this share of the budget or of the problems, but has at least so many of them.
_COVER_BUDGET, _COVER_PROBLEMS, _LEAST_COVER = 0.3, 0.15, 8
# After it, a batch adds this share to the cells, and may give that share of itself to crossovers.
_GROWTH, _CROSSOVER_SHARE = 0.2, 0.3
# Thresholds are confirmed when this share of the budget is left.
_CLOSING = 0.05
# A batch is planned to take this share of the time left, as its cells may be dearer than the last one's.
_PACE = 0.4
_SHORTEST_BATCH_S = 0.1
# Under a time budget, a fit of the model must have this many times its own duration before it and after it.
_WORK_BEFORE_FIT, _WORK_AFTER_FIT = 15, 4
# What the first fit is expected to take, and its import of scikit-learn.
_FIRST_FIT_S, _IMPORT_S = 0.2, 1.5


def measure_all(campaign: Campaign) -> None:
    """Every cell, in the workload's order, in which neighbours share their weights."""
    campaign.build((problem, campaign.missing(problem)) for problem in campaign.workload)
    campaign.measure_each((problem, campaign.missing(problem)) for problem in campaign.workload)


def measure_within_budget(campaign: Campaign) -> None:
    """An even cover; then doubts and crossovers; and, if the budget lasts, every other cell."""
    # The first problem with a time is measured whatever the budget, so it is the cheapest with a choice.
    for problem in sorted(
        campaign.workload, key=lambda row: (len(campaign.admissible(row)) < 2, size_of(row))
    ):
        if campaign.log_times:
            break
        campaign.measure(problem)
    if not campaign.late:
        _Search(campaign).run()


class _Search:
    """Under a share of the cells no decision reads the clock, so that a replay can be repeated exactly."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign, self._crossovers = campaign, Crossovers(campaign)
        self._started = time.monotonic()
        self._position = {problem: at for at, problem in enumerate(campaign.workload)}
        touched = [problem for problem in campaign.workload if campaign.cells.get(problem)]
        self._cover = self._in_full(even_order(campaign.workload, touched))
        self._doubts: Iterator[Visit] | None = None
        self._fit_s = _FIRST_FIT_S + _IMPORT_S * ("sklearn.tree" not in sys.modules)
        self._next_fit = 0.0
        self._cell_s = math.inf

    def run(self) -> None:
        campaign, closing = self._campaign, False
        while not campaign.late:
            if not closing and self._left() <= _CLOSING:
                closing = True
                self._crossovers.confirm()
            if not self._measure(self._batch(closing)) and not self._crossovers.confirm():
                return

    def _left(self) -> float:
        """The share of the budget that is left."""
        campaign = self._campaign
        if campaign.limits.deadline < math.inf:
            return self._left_s() / max(campaign.limits.deadline - self._started, 1e-9)
        return min(campaign.room / max(campaign.cell_limit, 1), 1)

    def _left_s(self) -> float:
        return self._campaign.limits.deadline - time.monotonic()

    def _batch(self, closing: bool) -> list[Visit]:
        campaign = self._campaign
        covered, timed = len(campaign.log_times), campaign.limits.deadline < math.inf
        covering = covered < _LEAST_COVER or (
            1 - self._left() < _COVER_BUDGET and covered < _COVER_PROBLEMS * len(campaign.workload)
        )
        # If there is time for the whole grid, its order does not matter.
        grid_left = campaign.total_cells - campaign.grid_cells
        roomy = timed and 0 < grid_left * self._cell_s < _PACE * self._left_s()

        size: float = campaign.cell_count * (1 if covering or roomy else _GROWTH)
        if timed:
            size = min(size, max(_PACE * self._left_s(), _SHORTEST_BATCH_S) / self._cell_s)
        elif not closing:
            size = min(
                size, campaign.room - campaign.cell_limit * (1 - _COVER_BUDGET if covering else _CLOSING)
            )

        if campaign.executor.size > 1:
            size = max(size, campaign.executor.size * campaign.total_cells / len(campaign.workload))

        batch: dict[Row, Visit] = {}
        if not (covering or roomy):
            self._fill(batch, self._crossovers.probes(), _CROSSOVER_SHARE * size if grid_left > 0 else size)
            if campaign.room and grid_left > 0:
                self._refit()
            self._fill(batch, self._doubts or (), max(size, 1))
        for visits in (self._cover, self._in_full(campaign.workload)):
            self._fill(batch, visits, max(size, 1))
        if not batch:
            self._fill(batch, self._crossovers.probes(), max(size, 1))
        return list(batch.values())

    def _fill(self, batch: dict[Row, Visit], visits: Iterable[Visit], size: float) -> None:
        """Add visits until the batch has `size` cells, passing over those that the budget has no room for."""
        count, room = sum(len(variants) for _, variants in batch.values()), self._campaign.room
        for problem, variants in visits if count < min(size, room) else ():
            if problem not in batch and 0 < len(variants) <= room - count:
                batch[problem] = problem, variants
                count += len(variants)
                if count >= min(size, room):
                    return

    def _in_full(self, problems: Iterable[Row]) -> Iterator[Visit]:
        """Problems that have only one variant come last, as there is nothing to decide."""
        campaign, lone = self._campaign, []
        for problem in problems:
            if len(campaign.admissible(problem)) > 1:
                yield problem, campaign.missing(problem)
            else:
                lone.append(problem)
        yield from ((problem, campaign.missing(problem)) for problem in lone)

    def _refit(self) -> None:
        timed = self._campaign.limits.deadline < math.inf
        if timed and (time.monotonic() < self._next_fit or self._left_s() < _WORK_AFTER_FIT * self._fit_s):
            return
        from autotune.search.acquisition import doubtful_visits

        start = time.monotonic()
        self._doubts = doubtful_visits(self._campaign)
        self._fit_s = time.monotonic() - start
        self._next_fit = time.monotonic() + _WORK_BEFORE_FIT * self._fit_s

    def _measure(self, batch: list[Visit]) -> bool:
        """Gives whether anything was measured."""
        campaign, start, before = self._campaign, time.monotonic(), self._campaign.cell_count
        campaign.build(batch)
        campaign.measure_each(
            self._still_missing(problem, variants)
            for problem, variants in sorted(batch, key=lambda each: self._position.get(each[0], -1))
        )
        if campaign.cell_count > before:
            self._cell_s = (time.monotonic() - start) / (campaign.cell_count - before)
        return campaign.cell_count > before

    def _still_missing(self, problem: Row, variants: Iterable[VariantSpec]) -> Visit:
        """An earlier visit may have set a variant aside."""
        missing = {each.name for each in self._campaign.missing(problem)}
        return problem, [each for each in variants if each.name in missing]
