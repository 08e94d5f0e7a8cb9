"""The checks around timing, for every runner: times must be valid, and contenders are checked again."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence

from autotune.results.model import Status
from autotune.runners.protocol import CellError, Runner, Sample
from autotune.space.model import VariantSpec

# A variant that takes over this many times as long as a right one is checked again only where it does better.
_CONTENDING = 1.5
# A race may spoil only some launches, so the fastest is checked for this long, and at most this often.
_LEADER_US, _MOST_REPEATS = 200, 4


def checked_sample(runner: Runner, variant: VariantSpec, deadline: float) -> Sample:
    """Return a sample. Benchmarks report a failure as an infinite time or as -1, which raises `CellError`."""
    sample = runner.sample(variant, deadline)
    if not 0 <= sample.time < math.inf:
        raise CellError(Status.FAILED, f"it reported a time of {sample.time:g}")
    return sample


def recheck_contenders(
    runner: Runner, variants: Sequence[VariantSpec], samples: Mapping[str, Sequence[Sample]], deadline: float
) -> Iterator[tuple[str, CellError]]:
    """Check the timed variants that may be chosen again, fastest first, and yield the failures by name."""
    medians = {name: statistics.median(e.time for e in taken) for name, taken in samples.items() if taken}
    best = math.inf
    for variant in sorted((e for e in variants if e.name in medians), key=lambda each: medians[each.name]):
        if (time := medians[variant.name]) > _CONTENDING * best:
            return
        repeats = min(_MOST_REPEATS, math.ceil(_LEADER_US / max(time, 1))) if best == math.inf else 1
        try:
            for _ in range(repeats):
                runner.recheck(variant, deadline)
        except CellError as error:
            yield variant.name, error
        else:
            best = min(best, time)
