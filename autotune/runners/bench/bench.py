"""The worker's side: checking variants on one problem, timing those that pass, and checking them again."""

import math
import resource
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from autotune.results.model import INTERMITTENT, Status
from autotune.runners.bench.skipping import ScaledLaunch, SkipProbe
from autotune.runners.bench.verification import (
    FINITE_GARBAGE,
    POISON,
    Observation,
    fault,
    fault_on_other_inputs,
    is_unlike,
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
        # What each variant's check saw: first on the other inputs, and second on the usual ones.
        self._first: dict[str, Observation] = {}
        self._second: dict[str, Observation] = {}
        # The time of each variant's faster launch in its check, and of its fastest sample since.
        self._check_us: dict[str, float] = {}
        self._sample_us: dict[str, float] = {}
        self._skip_probe = SkipProbe()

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
            self._fail(name, fault(first, self.tolerance))
        second_us = self.launch(name, other=False, fill=None)
        second = self._second[name] = self.observe(name)
        if found := fault(second, self.tolerance):
            began_right = first.has_reference and not fault(first, self.tolerance)
            when = "on its second launch, with new input values, " if began_right else ""
            self._fail(name, when + found, self._is_right_next_time(name, second, other=False))
        if found := fault_on_other_inputs(first, first, self.tolerance):
            self._fail(
                name, f"on other input values, {found}", self._is_right_next_time(name, first, other=True)
            )
        self._check_us[name], self._sample_us[name] = min(first_us, second_us), math.inf
        return self.estimate(first_us, second_us)

    def sample(self, name: str) -> Sample:
        """Return the variant's time, taken again if the host's clock was used and a thread was preempted."""
        takes = []
        for _ in range(_MOST_TAKES):
            self.prime(name)
            before = resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw
            takes.append(self.time(name))
            undisturbed = resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw == before
            self._sample_us[name] = min(self._sample_us[name], takes[-1].time)
            if self.shares_operands:
                self._check_sample(name)
            if undisturbed or not self.host_clock or takes[-1].time > _RETAKEN_BELOW_US:
                return min(takes, key=lambda each: each.time)
        return Sample(min(each.time for each in takes), ("preempted",))

    def recheck(self, name: str) -> None:
        """Launch a variant that has been timed on the other inputs, and raise `CellError` if it is wrong."""
        if not self.shares_operands and self.holds_sample():
            self._check_sample(name)
        launch = self.scaled_launch(name)
        if launch and self._skip_probe.is_due(name, self._check_us[name], self._sample_us[name]):
            if found := self._skip_probe.fault(launch):
                self.reject(name)
                raise CellError(Status.WRONG, f"{found}. It is barred on all problems", (INTERMITTENT,))
            # The next launch then repeats its inputs over spoilt outputs, which needs no clock to judge.
            self.launch(name, other=True, fill=FINITE_GARBAGE)
        # Not poison, or a variant that skips its work when the output looks computed would pass.
        self.launch(name, other=True, fill=FINITE_GARBAGE)
        seen, first = self.observe(name), self._first[name]
        if found := fault_on_other_inputs(seen, first, self.tolerance):
            intermittent = not seen.has_reference or is_unlike(seen, first)
            self._fail(name, f"after its timing, on other input values, {found}", intermittent)

    def scaled_launch(self, name: str) -> ScaledLaunch | None:
        """Return a way to launch the variant on values that it has never seen, if the bench has one."""
        return None

    def holds_sample(self) -> bool:
        """Return whether memory is as a sample left it. A bench that does not share operands must say."""
        return False

    def _check_sample(self, name: str) -> None:
        if found := fault(seen := self.observe(name), self.tolerance):
            self._fail(name, f"while it was timed, {found}", is_unlike(seen, self._second[name]))

    def _is_right_next_time(self, name: str, wrong: Observation, *, other: bool) -> bool:
        if wrong.damage:
            return False
        self.launch(name, other=other, fill=POISON)
        again = self.observe(name)
        return not fault(again, self.tolerance) and is_unlike(wrong, again)

    def _fail(self, name: str, cause: str, intermittent: bool = False) -> NoReturn:
        self.reject(name)
        if intermittent:
            cause += ". It was right on another launch with the same inputs, so it is barred on all problems"
        raise CellError(Status.WRONG, cause, (INTERMITTENT,) if intermittent else ())
