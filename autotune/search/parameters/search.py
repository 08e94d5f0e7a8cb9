"""The search of each template's `search` parameters.

A trial is one configuration: it is compiled once and timed in every region that it is allowed in, until that
region's study prunes it. The regions take turns to propose. Trials are memos in the store, never cells.
"""

import itertools
import logging
import math
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from autotune.results.model import Row
from autotune.runners.protocol import CellError, OutOfTimeError
from autotune.search.parameters.configurations import Configurations, Point
from autotune.search.parameters.study import RegionStudy
from autotune.search.parameters.winners import WINNER, digest, template_key
from autotune.search.state import SweepState
from autotune.space.model import VariantSpec
from autotune.table.source_hash import same_source

_log = logging.getLogger(__name__)
# The search's share of a time budget. The rest is for the sweep in which the winners take part.
_TIME_SHARE = 0.5
# The trials' share of a template's time. The rest is for its finals.
_TRIAL_SHARE = 0.85
# A batch is compiled in parallel, but its trials cannot learn from each other.
_BATCHES, _SMALLEST_BATCH, _LARGEST_BATCH = 8, 4, 16
_FINALISTS = 3
# A winner must beat its template's variants by the first log time, and not trail others by the second.
_LEAST_GAIN, _FURTHEST_BEHIND = 0.01, 0.25


@dataclass
class _Trial:
    source_hash: str
    # For each region, the log times on as many of its probes as the trial reached.
    log_times: list[list[float]]
    # Its first failure, which ends it everywhere.
    failure: str = ""


def search_parameters(sweep: SweepState, trials: int, seed: int = 0) -> None:
    """Bring each template up to `trials` trials, and add the winners to the sweep's variants."""
    definition, space = sweep.definition, sweep.space
    found = [
        Configurations(space, each, definition, sweep.workload) for each in space.templates if each.search
    ]
    found = [each for each in found if each.regions]
    if not found:
        _log.warning("--trials has no effect: no variant that runs on %s has a `search`.", sweep.run.arch)
        return
    end = time.monotonic() + _TIME_SHARE * (sweep.limits.deadline - time.monotonic())
    for index, configurations in enumerate(found):
        start = time.monotonic()
        share_s = (end - start) / (len(found) - index)
        search = _Search(sweep, configurations, seed)
        with suppress(OutOfTimeError):
            search.run_trials(trials, start + _TRIAL_SHARE * share_s)
        with suppress(OutOfTimeError):
            search.run_finals(start + share_s)
        search.summarise()
    sweep.open_run()


@dataclass
class _Search:
    sweep: SweepState
    configurations: Configurations
    seed: int
    trials: dict[Point, _Trial] = field(default_factory=dict)

    def __post_init__(self) -> None:
        configurations, sweep = self.configurations, self.sweep
        self._template = template_key(configurations.template)
        self._prefix = f"trial {digest([self._template, [each.probes for each in configurations.regions]])} "
        self._memos = sweep.store.memos(sweep.run_id)
        for key, memo in self._memos.items():
            if key.startswith(self._prefix) and (point := self._point(memo["chosen"])) is not None:
                trial = _Trial(**memo["trial"])
                now = sweep.definition.source_hash(configurations.variant(point))
                current = same_source(trial.source_hash, now)
                if current and not (trial.failure and sweep.limits.retry_failed):
                    self.trials[point] = trial
        self._studies = [
            RegionStudy(configurations, region, int(digest([self.seed, region, len(self.trials)])[:7], 16))
            for region in range(len(configurations.regions))
        ]
        for point, trial in self.trials.items():
            for study, log_times in zip(self._studies, trial.log_times, strict=True):
                if point in study.allowed:
                    study.end(point, log_times, failed=bool(trial.failure))

    @property
    def count(self) -> int:
        """The number of trials. Declared variants do not count, since the sweep compiles them anyway."""
        return len(self.trials.keys() - self.configurations.declared)

    def run_trials(self, count: int, deadline: float) -> None:
        size = min(max(count // _BATCHES, _SMALLEST_BATCH), _LARGEST_BATCH)
        batch = [
            point
            for point in self.configurations.declared
            if point not in self.trials and any(point in study.allowed for study in self._studies)
        ]
        turns = itertools.islice(itertools.cycle(self._studies), self.count % len(self._studies), None)
        while True:
            for _ in range(min(size, count - self.count)):
                if time.monotonic() >= deadline:
                    raise OutOfTimeError
                proposals = (study.propose(batch) for study in itertools.islice(turns, len(self._studies)))
                if (proposed := next(filter(None, proposals), None)) is None:
                    break
                batch.append(proposed)
            if not batch:
                return
            self._try(batch, deadline)
            self.sweep.show_progress(f"trials of {self.configurations.template.name}", self.count, count)
            batch = []

    def run_finals(self, deadline: float) -> None:
        """Time each region's best trials again, side by side, since the least of noisy times is biased."""
        configurations, sweep = self.configurations, self.sweep
        for study, region in zip(self._studies, configurations.regions, strict=True):
            key = WINNER + digest([self._template, region.probes])
            sound = [point for point in study.values if not self.trials[point].failure]
            best = sorted(sound, key=study.values.__getitem__)[:_FINALISTS]
            state = digest([(configurations.chosen(each), self.trials[each].source_hash) for each in best])
            memo = self._memos.get(key, {})
            if not best or memo.get("finalists") == state:
                continue
            holder = self._point(memo.get("chosen"))
            winner = self._final(study, best, holder if holder in study.allowed else None, deadline)
            chosen = None if winner is None else configurations.chosen(winner)
            memo = {"template": self._template, "chosen": chosen, "finalists": state}
            sweep.store.remember(sweep.run_id, key, memo)
            if winner is not None:
                _log.info("%s wins at %s.", configurations.variant(winner).name, region.label)

    def summarise(self) -> None:
        failures = Counter(each.failure.partition(":")[0] for each in self.trials.values() if each.failure)
        _log.info(
            "%s: %d trials of %d configurations in %d regions%s.",
            *(self.configurations.template.name, self.count),
            len({point for study in self._studies for point in study.allowed}),
            len(self._studies),
            "".join(f", {count} {status}" for status, count in sorted(failures.items())),
        )

    def _point(self, chosen: dict[str, object] | None) -> Point | None:
        """Return the point with these parameters, or None if the space no longer lists their values."""
        with suppress(ValueError):
            return None if chosen is None else self.configurations.point(chosen)  # type: ignore[arg-type]
        return None

    def _try(self, batch: Sequence[Point], deadline: float) -> None:
        sweep, variants = self.sweep, {point: self.configurations.variant(point) for point in batch}
        trials = {
            point: _Trial(sweep.definition.source_hash(variant), [[] for _ in self._studies])
            for point, variant in variants.items()
        }
        cells = [
            (probe, variants[point])
            for study in self._studies
            for point in batch
            if point in study.allowed
            for probe in study.probes
        ]
        sweep.executor.build(cells, deadline, lambda *_: None)
        for region, study in enumerate(self._studies):
            entered = live = [point for point in batch if point in study.allowed]
            for probe in study.probes:
                live = [point for point in live if not trials[point].failure]
                outcomes = self._time(probe, [variants[point] for point in live], deadline)
                for point in list(live):
                    outcome = outcomes[variants[point].name]
                    if isinstance(outcome, CellError):
                        trials[point].failure = f"{outcome.status.value}: {outcome.detail}"
                        continue
                    trials[point].log_times[region].append(outcome)
                    if study.should_prune(trials[point].log_times[region]):
                        live.remove(point)
            for point in entered:
                study.end(point, trials[point].log_times[region], failed=bool(trials[point].failure))
        self.trials |= trials
        with sweep.store.transaction():
            for point, trial in trials.items():
                memo = {"chosen": self.configurations.chosen(point), "trial": asdict(trial)}
                sweep.store.remember(sweep.run_id, self._prefix + variants[point].name, memo)

    def _final(
        self, study: RegionStudy, best: list[Point], holder: Point | None, deadline: float
    ) -> Point | None:
        configurations = self.configurations
        declared = [point for point in configurations.declared if point in study.allowed]
        held = [] if holder is None else [holder]
        entrants = {point: configurations.variant(point) for point in (*declared, *held, *best)}
        means, behind = dict.fromkeys(entrants, 0.0), dict.fromkeys(entrants, math.inf)
        for probe in study.probes:
            rivals = self.sweep.definition.admissible(self.sweep.declared, probe)
            field_ = {each.name: each for each in (*entrants.values(), *rivals)}
            outcomes = self._time(probe, list(field_.values()), deadline)
            log_times = {name: each for name, each in outcomes.items() if not isinstance(each, CellError)}
            for point, variant in entrants.items():
                log_time = log_times.get(variant.name, math.inf)
                means[point] += log_time / len(study.probes)
                behind[point] = min(behind[point], log_time - min(log_times.values(), default=0))
        # A newcomer costs a compilation for every category and a row of cells, so a tie goes against it.
        handicap = (
            dict.fromkeys(best, _LEAST_GAIN)
            | dict.fromkeys(held, _LEAST_GAIN / 2)
            | dict.fromkeys(declared, 0)
        )
        winner = min(entrants, key=lambda point: means[point] + handicap[point])
        lost = winner in declared or means[winner] == math.inf or behind[winner] > _FURTHEST_BEHIND
        return None if lost else winner

    def _time(
        self, problem: Row, variants: Sequence[VariantSpec], deadline: float
    ) -> dict[str, float | CellError]:
        """Return each variant's log time, or its failure."""
        outcomes: dict[str, float | CellError] = {}
        if variants:
            outcome = self.sweep.try_out(problem, variants, deadline)
            outcomes |= outcome.failures
            for name, new in outcome.samples.items():
                outcomes[name] = math.log(max(statistics.median(each.time for each in new), 1e-9))
        return outcomes
