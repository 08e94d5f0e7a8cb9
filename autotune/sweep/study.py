"""The Optuna study of one template in one region. It lives in memory and is rebuilt from the store."""

import statistics
from collections.abc import Collection, Sequence

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import Trial, TrialState

from autotune.sweep.configurations import Configurations, Point


class RegionStudy:
    """A trial's value is its mean log time over the region's probes, each relative to the first time seen."""

    def __init__(self, configurations: Configurations, region: int, seed: int) -> None:
        self.probes = configurations.regions[region].probes
        self.allowed = dict.fromkeys(configurations.allowed[region])
        # The points that were timed on every probe.
        self.values: dict[Point, float] = {}
        self._distributions: dict[str, BaseDistribution] = {
            name: CategoricalDistribution(range(len(values)))
            if isinstance(values[0], str)
            else IntDistribution(0, len(values) - 1)
            for name, values in configurations.values.items()
        }
        self._levels: dict[int, float] = {}
        self._running: dict[Point, tuple[Trial, list[float]]] = {}
        self._rng = np.random.default_rng(seed)
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=seed), pruner=optuna.pruners.MedianPruner()
        )
        optuna.logging.set_verbosity(verbosity)

    def propose(self, tried: Collection[Point]) -> Point | None:
        """A point that is allowed here and not among `tried`, if there is one."""
        left = np.array([point for point in self.allowed if point not in tried])
        if not len(left):
            return None
        trial = self._study.ask(self._distributions)
        self._study.tell(trial, state=TrialState.FAIL)
        wanted = [trial.params[name] for name in self._distributions]
        distance = np.abs(left - wanted).sum(axis=1) + self._rng.random(len(left))
        return tuple(left[distance.argmin()].tolist())

    def begin(self, point: Point) -> None:
        self._study.enqueue_trial(dict(zip(self._distributions, point, strict=True)))
        self._running[point] = self._study.ask(self._distributions), []

    def report(self, point: Point, log_time: float) -> bool:
        """Note the time on the next probe, and say whether the point is worth the one after."""
        trial, relative = self._running[point]
        relative.append(log_time - self._levels.setdefault(len(relative), log_time))
        trial.report(statistics.fmean(relative), len(relative) - 1)
        return not trial.should_prune()

    def end(self, point: Point, *, failed: bool) -> None:
        trial, relative = self._running.pop(point)
        if failed or len(relative) < len(self.probes):
            self._study.tell(trial, state=TrialState.PRUNED)
        else:
            self.values[point] = statistics.fmean(relative)
            self._study.tell(trial, self.values[point])

    def restore(self, point: Point, log_times: Sequence[float], *, failed: bool) -> None:
        self.begin(point)
        for log_time in log_times:
            self.report(point, log_time)
        self.end(point, failed=failed)
