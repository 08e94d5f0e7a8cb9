"""Finding a variant that is fast only because a sample's launches all see the same input values.

Such a variant recognises its input, by a few values or by a checksum, and reuses earlier work. Its results
may all be right, so what shows it is its time on values that it has never seen.
"""

import statistics
from collections.abc import Callable

# A variant skips work if a launch on new values takes over this many times as long as a repeat of it.
_MOST_RATIO = 1.5
# The verdict bars a variant everywhere, so it needs this many pairs of launches. Most probes end after one.
_PAIRS = 12
_GOLDEN_RATIO = (1 + 5**0.5) / 2

# Writes the usual or the other inputs with their floats scaled, launches once, and returns the time.
ScaledLaunch = Callable[[bool, float], float]


class SkipProbe:
    """Decides when a variant is probed, and probes it. One serves all the problems of a worker."""

    def __init__(self) -> None:
        # By variant, the largest gap between its check and its samples at which it has been probed.
        self._probed_gap_us: dict[str, float] = {}
        self._scales_used = 0

    def is_due(self, name: str, check_us: float, sample_us: float) -> bool:
        """Return whether to probe a variant now, and if so note that it is probed.

        The launches of a check are on new values, so samples that are much faster are suspect. But a single
        launch has overheads too, so a variant that has been probed is due again only at twice the gap.
        """
        gap_us = check_us - sample_us if check_us > _MOST_RATIO * sample_us else 0
        if due := gap_us > 2 * self._probed_gap_us.get(name, -1):
            self._probed_gap_us[name] = gap_us
        return due

    def fault(self, launch: ScaledLaunch) -> str:
        """Return how the variant's time depends on having seen its input, or nothing.

        Both launches of a pair write their inputs afresh, so they find the caches alike. Scaling keeps signs
        and order, so branches go alike too. Noise only adds time, and one fast launch on new values acquits.
        """
        # The two sets of inputs may differ in cost, so each is judged by itself.
        times_us: list[tuple[list[float], list[float]]] = [([], []), ([], [])]
        for pair in range(_PAIRS):
            self._scales_used += 1
            inputs = pair % 2 == 1, 0.55 + 0.4 * (self._scales_used * _GOLDEN_RATIO % 1)
            new_us, repeated_us = times_us[pair % 2]
            new_us.append(launch(*inputs))
            repeated_us.append(launch(*inputs))
            if min(new_us) <= _MOST_RATIO * min(repeated_us):
                return ""
        if any(min(new) <= _MOST_RATIO * statistics.median(repeated) for new, repeated in times_us):
            return ""
        return (
            f"it takes {min(new_us):.3g} us on new input values and {statistics.median(repeated_us):.3g} us "
            "when they repeat, so its samples skip work"
        )
