"""The worker's side: checking variants on one problem, timing those that pass, and checking them again."""

import resource
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from autotune.results.model import Status
from autotune.runners.bench.verification import (
    FINITE_GARBAGE,
    POISON,
    Observation,
    fault,
    fault_on_other_inputs,
)
from autotune.runners.protocol import CellError, Sample

_MOST_TAKES = 3
# A longer sample is seldom free of preemption, and loses little to it.
_RETAKEN_BELOW_US = 50_000


@dataclass(frozen=True)
class Checked:
    """The time of one launch of a variant that passed its check, and how many launches a sample may have."""

    time_us: float
    most_launches: int


class Bench(ABC):
    """Owns a device in a worker. For each problem it gets `load`, each variant's `check`, and `arm`.

    A subclass launches variants and observes memory; this class decides what to launch, and judges it.
    A problem has two sets of input values, the usual and the other, which take turns at the same addresses.
    """

    # Whether times come from the host's clock, which runs on while another program has the core.
    host_clock: bool
    # The largest normalised mean square error on the loaded problem.
    tolerance: float
    # Whether variants share the operands. Each sample is then checked, so that damage has one culprit.
    shares_operands = True

    def __init__(self) -> None:
        self._first: dict[str, Observation] = {}

    @abstractmethod
    def load(self, *problem: Any) -> None:
        """Make the problem's operands and references."""

    @abstractmethod
    def admit(self, name: str, params: Mapping[str, Any]) -> None:
        """Get a variant ready for `launch`. Raise `CellError` if it cannot run the problem."""

    @abstractmethod
    def launch(self, name: str, *, other: bool, fill: int | None) -> float:
        """Launch once on the usual or the other inputs, and return the time.

        Outputs and scratch memory are first filled with the byte `fill`, or else keep what they hold.
        """

    @abstractmethod
    def observe(self, name: str) -> Observation:
        """Inspect the outputs, inputs and guard zones that the last `launch` or `time` used."""

    @abstractmethod
    def reject(self, name: str) -> None:
        """Forget a variant that was wrong, and rebuild whatever it may have overwritten."""

    @abstractmethod
    def estimate(self, first_us: float, second_us: float) -> Checked:
        """Return how to time a variant, given the times of the two launches of its check."""

    @abstractmethod
    def arm(self, launches: int) -> None:
        """Prepare samples of this many launches, for the variants that passed."""

    @abstractmethod
    def prime(self, name: str) -> None:
        """Put the usual inputs in place for a sample, and evict or warm the cache unless `time` does."""

    @abstractmethod
    def time(self, name: str) -> Sample:
        """Run a sample's launches, and return the time of one."""

    def check(self, name: str, params: Mapping[str, Any]) -> Checked:
        """Launch on the other inputs and then on the usual ones, and raise `CellError` if either is wrong.

        The other inputs come first, so that whatever the variant keeps from its first launch is wrong for
        the second. That holds even if they have no reference.
        """
        self.admit(name, params)
        first_us = self.launch(name, other=True, fill=POISON)
        first = self._first[name] = self.observe(name)
        if first.damage:
            self._judge(name, "", fault(first, self.tolerance))
        second_us = self.launch(name, other=False, fill=None)
        began_right = first.has_reference and not fault(first, self.tolerance)
        when = "on its second launch, with new input values, " if began_right else ""
        self._judge(name, when, fault(self.observe(name), self.tolerance))
        self._judge(name, "on other input values, ", fault_on_other_inputs(first, first, self.tolerance))
        return self.estimate(first_us, second_us)

    def sample(self, name: str) -> Sample:
        """Return the variant's time, taken again if the host's clock was used and a thread was preempted."""
        takes = []
        for _ in range(_MOST_TAKES):
            self.prime(name)
            before = resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw
            takes.append(self.time(name))
            undisturbed = resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw == before
            if self.shares_operands:
                self._judge(name, "while it was timed, ", fault(self.observe(name), self.tolerance))
            if undisturbed or not self.host_clock or takes[-1].time > _RETAKEN_BELOW_US:
                return min(takes, key=lambda each: each.time)
        return Sample(min(each.time for each in takes), ("preempted",))

    def recheck(self, name: str) -> None:
        """Launch a variant that has been timed on the other inputs, and raise `CellError` if it is wrong."""
        if not self.shares_operands and self.holds_sample():
            self._judge(name, "while it was timed, ", fault(self.observe(name), self.tolerance))
        # Not poison, or a variant that skips its work when the output looks computed would pass.
        self.launch(name, other=True, fill=FINITE_GARBAGE)
        found = fault_on_other_inputs(self.observe(name), self._first[name], self.tolerance)
        self._judge(name, "after its timing, on other input values, ", found)

    def holds_sample(self) -> bool:
        """Return whether memory is as a sample left it. A bench that does not share operands must say."""
        return False

    def _judge(self, name: str, when: str, found: str) -> None:
        if found:
            self.reject(name)
            raise CellError(Status.WRONG, when + found)
