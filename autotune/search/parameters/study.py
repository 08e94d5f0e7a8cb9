"""The Optuna study of one template in one region. It lives in memory and is rebuilt from the store."""

import statistics
from collections.abc import Sequence

import optuna
from optuna.trial import Trial, TrialState

from autotune.search.parameters.configurations import Configurations, Point
from autotune.search.parameters.sampler import AllowedPointSampler

# A trial goes on to the next probe only if it is ahead of the slowest quarter of the complete trials.
_PRUNING_PERCENTILE = 75


class RegionStudy:
    """A trial's value is its mean log time over the region's probes, each relative to the first time seen."""

    def __init__(self, configurations: Configurations, region: int, seed: int) -> None:
        self.probes = configurations.regions[region].probes
        self.allowed = frozenset(configurations.allowed[region])
        # The points that were timed on every probe.
        self.values: dict[Point, float] = {}
        self._levels: dict[int, float] = {}
        self._running: dict[Point, tuple[Trial, list[float]]] = {}
        self._begun: set[Point] = set()
        self._sampler = AllowedPointSampler(configurations.values, configurations.allowed[region], seed)
        pruner = optuna.pruners.PercentilePruner(_PRUNING_PERCENTILE)
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(sampler=self._sampler, pruner=pruner)
        optuna.logging.set_verbosity(verbosity)

    def propose(self) -> Point | None:
        """Begin a trial of the sampler's choice, unless every point has had one."""
        return self._ask() if len(self._begun) < len(self.allowed) else None

    def begin(self, point: Point) -> None:
        """Begin a trial of a point from elsewhere, if it is allowed here."""
        if point in self.allowed and point not in self._begun:
            self._study.enqueue_trial(dict(zip(self._sampler.distributions, point, strict=True)))
            self._ask()

    def report(self, point: Point, log_time: float) -> bool:
        """Note the time on the next probe, and say whether the point is worth the one after."""
        trial, relative = self._running[point]
        relative.append(log_time - self._levels.setdefault(len(relative), log_time))
        trial.report(statistics.fmean(relative), len(relative) - 1)
        return not trial.should_prune()

    def end(self, point: Point, *, failed: bool) -> None:
        trial, relative = self._running.pop(point)
        if failed or len(relative) < len(self.probes):
            self._study.tell(trial, state=TrialState.FAIL if failed else TrialState.PRUNED)
        else:
            self.values[point] = statistics.fmean(relative)
            self._study.tell(trial, self.values[point])

    def restore(self, point: Point, log_times: Sequence[float], *, failed: bool) -> None:
        self.begin(point)
        for log_time in log_times:
            self.report(point, log_time)
        self.end(point, failed=failed)

    def _ask(self) -> Point:
        trial = self._study.ask(self._sampler.distributions)
        point = self._sampler.point(trial.params)
        self._running[point] = trial, []
        self._begun.add(point)
        return point
