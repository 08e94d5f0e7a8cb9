"""The stopping rule. Times are compared as logarithms of medians."""

import math
import statistics
from collections.abc import Mapping, Sequence

MIN_SAMPLES = 3
MAX_SAMPLES = 12
# A variant this many times slower than the leader is dropped after one sample.
_HOPELESS = 1.5
# Where the leader is shorter than this, an interrupt can multiply a sample, so it takes two such samples.
_SHORT_US = 50
# Sampling stops once a difference is known this precisely, since a wrong choice then costs little.
_RESOLUTION = 0.01
_STANDARD_ERRORS = 3


def undecided(times: Mapping[str, Sequence[float]]) -> set[str]:
    """Return the variants to sample next: the leader and the rivals not yet told apart from it."""
    if unsampled := {name for name, samples in times.items() if not samples}:
        return unsampled
    if not times:
        return set()
    centres = {name: math.log(max(statistics.median(samples), 1e-9)) for name, samples in times.items()}
    leader = min(centres, key=centres.__getitem__)
    contenders = {name for name, centre in centres.items() if centre - centres[leader] < math.log(_HOPELESS)}
    if statistics.median(times[leader]) < _SHORT_US:
        limit = _HOPELESS * statistics.median(times[leader])
        contenders |= {
            name for name, each in times.items() if len(each) == 1 or (len(each) == 2 and min(each) < limit)
        }
    if few := {name for name in contenders if len(times[name]) < MIN_SAMPLES}:
        return few
    rivals = set()
    for name in contenders - {leader}:
        margin = _STANDARD_ERRORS * math.hypot(_standard_error(times[name]), _standard_error(times[leader]))
        if margin > max(centres[name] - centres[leader], _RESOLUTION):
            rivals |= {name, leader}
    return {name for name in rivals if len(times[name]) < MAX_SAMPLES}


def _standard_error(samples: Sequence[float]) -> float:
    """Return the median's relative standard error, from the mean deviation, which resists an outlier."""
    median = statistics.median(samples)
    deviation = sum(abs(each - median) for each in samples) / (len(samples) - 1)
    return math.pi / 2 * deviation / max(median, 1e-9) / math.sqrt(len(samples))
