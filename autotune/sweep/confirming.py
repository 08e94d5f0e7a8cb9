"""Timing both sides of a fitted table's thresholds, on the cards that it was measured on."""

import logging
import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

from autotune.errors import AutotuneError
from autotune.learn import Fit, FitOptions
from autotune.learn.evaluation.confirmation import Confirmation, Side
from autotune.measure.contention import DISTURBED
from autotune.measure.executor import ContentionStatus, Job
from autotune.results.model import Results, Row
from autotune.search.thresholds import Straddle, straddles
from autotune.space.model import VariantSpec
from autotune.sweep.campaign import Campaign
from autotune.sweep.ragged import RaggedCheck
from autotune.table import Lookup, Split, Table
from autotune.table.values import problem_text

_log = logging.getLogger(__name__)
_MOST_FITS = 3
# Another fit is begun only if the time left is this many times the duration of the last one.
_SLACK = 1.2


def fit_and_confirm(
    campaign: Campaign, results: Results, options_now: Callable[[Results], FitOptions], deadline: float
) -> tuple[Results, Fit]:
    """Fit a table and time its thresholds. While there is time, measure what contradicts it and fit again.

    `options_now` returns the options of a fit that ends in time.
    """
    campaign.extend(deadline)
    turn, options, ragged = 0, options_now(results), RaggedCheck(campaign)
    while True:
        start, turn = time.monotonic(), turn + 1
        results, fitted = ragged.fit(results, options, options_now)
        confirmer = _Confirmer(campaign, fitted.table)
        confirmation = confirmer.confirm()
        now = time.monotonic()
        again = turn < _MOST_FITS and now + _SLACK * (now - start) < deadline
        changed = again and confirmer.measure_contradicted()
        if not (changed or confirmer.failed):
            return results, replace(fitted, confirmation=confirmation)
        _log.info(
            "%sThe times beside its thresholds contradict the table. Fitting again.", campaign.bar.label
        )
        results = campaign.results()
        options = options if again else options_now(results)
        if turn >= _MOST_FITS:
            campaign.extend(-math.inf)


class _Confirmer:
    """Times a table's thresholds without storing the samples, so the table remains the fit of the store.

    Failures are stored, and then `failed` says that the table must be fitted again.
    """

    def __init__(self, campaign: Campaign, table: Table) -> None:
        self._campaign, self._table, self._lookup = campaign, table, Lookup(table)
        self._rivals: dict[Row, list[VariantSpec]] = {}
        self._times: dict[Row, Mapping[str, float]] = {}
        self.failed = False

    def confirm(self) -> Confirmation:
        campaign = self._campaign
        thresholds = sum(isinstance(node, Split) for node in self._table.nodes())
        sides, uncrossed = [], 0
        try:
            if not campaign.late:
                weights = {each: campaign.weights[each] for each in (*campaign.workload, *campaign.log_times)}
                crossed = list(straddles(self._table, campaign.space.axes, weights, campaign.accepts))
                sides, uncrossed = self._sides(crossed), thresholds - len(crossed)
            campaign.build(self._rivals.items())
            self._visit(list(self._rivals))
            # A contradiction must show twice, so that one disturbed moment does not count.
            self._visit(self._contradicted())
        except AutotuneError as error:
            _log.warning("%sThe thresholds could not be confirmed: %s", campaign.bar.label, error)
            campaign.extend(-math.inf)
        found = tuple(self._side(test, problem) for test, problem in sides if problem in self._times)
        return Confirmation(thresholds, uncrossed, found)

    def measure_contradicted(self) -> bool:
        """Measure the contradicted problems within the budget, and return whether the store has changed."""
        campaign, visits = self._campaign, [(each, self._rivals[each]) for each in self._contradicted()]
        return bool(campaign.measure(visits, afresh=True))

    def _sides(self, crossed: Iterable[Straddle]) -> list[tuple[str, Row]]:
        weights, sides = self._campaign.weights, []
        for straddle in crossed:
            split, names = straddle.split, self._names(straddle)
            for sign, problem in zip(("<=", ">"), straddle.pair, strict=True):
                wanted = {*names, *(each.name for each in self._rivals.get(problem, ()))}
                rivals = [each for each in self._usable(problem) if each.name in wanted]
                if self._lookup(*problem) in {each.name for each in rivals}:
                    self._rivals[problem] = rivals
                    # About the weight of a problem that a bisection adds.
                    weights.setdefault(problem, min(map(weights.__getitem__, straddle.around)) / 4)
                    sides.append((f"{split.feature} {sign} {split.threshold}", problem))
        return sides

    def _names(self, straddle: Straddle) -> set[str | None]:
        """Return the table's and the incumbent's choices on both sides, and the nearest measured winners."""
        campaign = self._campaign
        measured = [times for each in straddle.around if (times := campaign.log_times.get(each))]
        return {
            *(self._lookup(*each) for each in straddle.pair),
            *map(campaign.definition.incumbent, straddle.pair),
            *(min(times, key=times.__getitem__) for times in measured),
        }

    def _usable(self, problem: Row) -> list[VariantSpec]:
        campaign = self._campaign
        return [*campaign.with_times(problem), *campaign.missing(problem)]

    def _visit(self, problems: Iterable[Row]) -> None:
        campaign, found, statuses = self._campaign, {}, list[ContentionStatus]()
        deadline = campaign.limits.deadline
        jobs = (Job(each, self._rivals[each], deadline) for each in problems if not campaign.late)
        for outcome in (each for outcomes in campaign.executor.visit(jobs) for each in outcomes):
            if outcome.contention is None:
                continue
            statuses.append(outcome.contention)
            for name, error in outcome.failures.items():
                where = problem_text(self._campaign.space.problem(outcome.problem))
                _log.warning("%s%s: %s at %s.", campaign.bar.label, name, error.status.value, where)
                campaign.fail(outcome.problem, name, error)
                self._rivals[outcome.problem] = [e for e in self._rivals[outcome.problem] if e.name != name]
                self.failed = True
            if not any(DISTURBED in each.flags for taken in outcome.samples.values() for each in taken):
                found[outcome.problem] = {
                    name: statistics.median(valid)
                    for name, taken in outcome.samples.items()
                    if (valid := [each.time for each in taken if 0 < each.time < math.inf])
                }
        if found and not campaign.late:
            statuses += campaign.executor.check_contention(deadline)
        suspects = {problem for each in statuses for problem in each.suspects}
        for problem, times in found.items():
            if problem not in suspects and self._lookup(*problem) in times:
                visits = (times, self._times.get(problem, times))
                self._times[problem] = min(visits, key=partial(self._regret, problem))

    def _regret(self, problem: Row, times: Mapping[str, float]) -> float:
        return times[str(self._lookup(*problem))] / min(times.values())

    def _contradicted(self) -> list[Row]:
        return [each for each in self._times if not self._side("", each).holds]

    def _side(self, test: str, problem: Row) -> Side:
        campaign, times, choice = self._campaign, self._times[problem], str(self._lookup(*problem))
        fitted = campaign.log_times.get(problem, {})
        return Side(
            test,
            self._campaign.space.problem(problem),
            choice,
            min(times, key=times.__getitem__),
            self._regret(problem, times),
            math.exp(fitted[choice] - min(fitted.values())) if choice in fitted else None,
        )
