"""The worker's side: checking variants on one problem, and timing those that pass."""

import resource
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from autotune.runners.protocol import Sample

_MOST_TAKES = 3
# A longer sample is seldom free of preemption, and loses little to it.
_RETAKEN_BELOW_US = 50_000


@dataclass(frozen=True)
class Checked:
    """The time of one launch of a variant that passed its check, and how many launches a sample may have."""

    time_us: float
    most_launches: int


class Bench(ABC):
    """Owns a device in a worker. For each problem it gets `load`, each variant's `check`, and `arm`."""

    # Whether times come from the host's clock, which runs on while another program has the core.
    host_clock: bool

    @abstractmethod
    def load(self, *problem: Any) -> None:
        """Make the problem's operands and reference."""

    @abstractmethod
    def check(self, name: str, params: Mapping[str, Any]) -> Checked:
        """Run the variant once over poisoned outputs, and raise `CellError` unless they come out right."""

    @abstractmethod
    def arm(self, launches: int) -> None:
        """Prepare samples of this many launches, for the variants that passed."""

    def prime_cache(self, name: str) -> None:  # noqa: B027
        """Evict the cache before a sample, or warm it, where `time` does not do so itself."""

    @abstractmethod
    def time(self, name: str) -> Sample:
        """Run a sample's launches, and return the time of one."""

    def sample(self, name: str) -> Sample:
        """Return the variant's time, taken again if the host's clock was used and a thread was preempted."""
        takes = []
        for _ in range(_MOST_TAKES):
            self.prime_cache(name)
            before = resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw
            takes.append(self.time(name))
            undisturbed = resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw == before
            if undisturbed or not self.host_clock or takes[-1].time > _RETAKEN_BELOW_US:
                return min(takes, key=lambda each: each.time)
        return Sample(min(each.time for each in takes), ("preempted",))
