"""Timing the patched build against the unchanged one."""

import logging
from collections.abc import Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.results.model import Cell, Results, Row
from autotune.source.bench import AFTER, BEFORE, BuildBench
from autotune.source.holdout import Problems, batch_axis
from autotune.source.timings import Speedup, Timings, mean_speedup

# A problem that takes this much longer is listed as slower, and is timed a second time.
SLOWER = 0.05

_log = logging.getLogger(__name__)
_BAND_ENDS = (1, 8, 64, 512, 4096, float("inf"))


@dataclass(frozen=True)
class Loss:
    first: Speedup
    # The speed-up in a second timing, in new processes.
    second: float
    # Whether the patch changes what runs for this problem. If not, the loss can only be noise.
    changed: bool

    @property
    def repeated(self) -> bool:
        return self.second * (1 + SLOWER) < 1


@dataclass(frozen=True)
class Band:
    """A summary of some of the problems. Every figure is of the first timing but `slower_again`."""

    label: str
    problems: int
    changed: int
    speedup: float
    best: float
    worst: float
    slower: int
    slower_again: int


@dataclass(frozen=True)
class PatchCheck:
    """How the patched build compares with the unchanged one. `results` has the variants before and after."""

    results: Results
    # Whether the problems are of shapes that were not swept.
    held_out: bool
    shapes: int
    overall: Band
    # By batch size, and then for the problems that the patch changes and those that it does not.
    bands: tuple[Band, ...]
    # Those that repeated come first, and the worst first among them.
    losses: tuple[Loss, ...]
    # Problems that only the patched build fails, and how many the unchanged build fails.
    broken: tuple[Cell, ...]
    failed_before: int
    # How many speed-ups rest on one sample of one of the builds.
    single_samples: int
    # Whether some problems count for more than others in a mean.
    weighted: bool


def check_patch(
    bench: BuildBench, before: Path, after: Path, problems: Problems, changed: Set[Row]
) -> PatchCheck:
    """Time both builds on the held-out problems, of which `changed` are those that the patch affects."""
    _log.info("Timing the patched build against the unchanged one.")
    workload = problems.checked
    results = bench.compare(before, after, workload, "check")
    timings = Timings(results)
    speedups = timings.speedups(list(workload), BEFORE, AFTER)
    sound = [each for each in workload if not timings.failure(each, BEFORE)]
    if not sound:
        raise AutotuneError("The unchanged build fails on every problem, so the patch cannot be timed.")
    broken = list(filter(None, (timings.failure(each, AFTER) for each in sound)))

    slower = {each.problem: each for each in speedups if each.ratio * (1 + SLOWER) < 1}
    losses = []
    if slower and not broken:
        _log.info("Timing the %d slower problems again.", len(slower))
        again = Timings(bench.compare(before, after, {each: workload[each] for each in slower}, "recheck"))
        broken = list(filter(None, (again.failure(each, AFTER) for each in slower)))
        second = {each.problem: each.ratio for each in again.speedups(list(slower), BEFORE, AFTER)}
        losses = [Loss(e, second.get(problem, e.ratio), problem in changed) for problem, e in slower.items()]
    repeated = {each.first.problem for each in losses if each.repeated}

    def band(label: str, members: Sequence[Speedup]) -> Band:
        ratios, held = [each.ratio for each in members] or [1.0], {each.problem for each in members}
        mean = mean_speedup(members) if members else 1.0
        counts = len(held & slower.keys()), len(held & repeated)
        return Band(label, len(members), len(held & changed), mean, max(ratios), min(ratios), *counts)

    groups = _by_batch_size(bench, speedups)
    if unchanged := [each for each in speedups if each.problem not in changed]:
        groups |= {"changed": [each for each in speedups if each.problem in changed], "unchanged": unchanged}
    return PatchCheck(
        results=results,
        held_out=problems.held_out,
        shapes=problems.checked_shapes,
        overall=band("all", speedups),
        bands=tuple(band(label, members) for label, members in groups.items() if members),
        losses=tuple(sorted(losses, key=lambda each: (not each.repeated, each.first.ratio * each.second))),
        broken=tuple(broken),
        failed_before=len(workload) - len(sound),
        single_samples=sum(each.fewest_samples == 1 for each in speedups),
        weighted=len({each.weight for each in speedups}) > 1,
    )


def _by_batch_size(bench: BuildBench, speedups: Sequence[Speedup]) -> dict[str, list[Speedup]]:
    if (axis := batch_axis(bench.space)) is None:
        return {}
    slot, groups, start = bench.space.axis_names.index(axis), {}, -float("inf")
    for end in _BAND_ENDS:
        if members := [each for each in speedups if start < float(each.problem[slot]) <= end]:
            low, high = (pick(each.problem[slot] for each in members) for pick in (min, max))
            groups[f"{axis} = {low}" if low == high else f"{axis} = {low} to {high}"] = members
        start = end
    return groups
