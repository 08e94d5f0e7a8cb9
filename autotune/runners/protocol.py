"""What a sweep asks of a runner. The sweep decides what to time and when to stop; the runner times it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeAlias

from autotune.devices.protocol import Sensors
from autotune.devices.usage import Usage
from autotune.results.model import Row, Status
from autotune.space.model import VariantSpec

# Told how many of how many steps are done.
OnProgress: TypeAlias = Callable[[int, int], None]


class CellError(Exception):
    """One variant failed on one problem. The runner stays usable."""

    def __init__(self, status: Status, detail: str) -> None:
        super().__init__(status, detail)
        self.status, self.detail = status, detail


class OutOfTimeError(Exception):
    """The deadline passed. This says nothing about the variant."""


@dataclass(frozen=True)
class UsageProbe:
    """What the contention monitor needs to tell other processes' work on a GPU from the runner's."""

    # May raise anything.
    read: Callable[[], Usage]
    # Returns the ids of the runner's processes that have the GPU open.
    own_pids: Callable[[], Collection[int]]


@dataclass(frozen=True)
class Setup:
    """What the runner measures on."""

    arch: str
    # Everything that could change the times. The key `device` names the card.
    fingerprint: Mapping[str, str]
    # The tools that the device knows the versions of.
    versions: Mapping[str, str | None] = field(default_factory=dict)
    unit: Literal["us", "relative"] = "us"
    notes: tuple[str, ...] = ()
    # Measured only for a space that declares its `traffic`.
    copy_bytes_per_s: float | None = None
    # Of the GPU that the runner has locked, and the means to see what else uses it.
    pci_bus_id: str = ""
    usage: UsageProbe | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Sample:
    time: float
    flags: tuple[str, ...] = ()


class Runner(Protocol):
    """A deadline is a `time.monotonic()` value, or infinity. Passing it raises `OutOfTimeError`."""

    setup: Setup

    def validate(self, problems: Sequence[Row]) -> None:
        """Raise `AutotuneError` for a problem that no variant could run, before anything is measured."""

    def source_hash(self, variant: VariantSpec, problems: Sequence[Row]) -> str:
        """Changes when the variant's code or parameters do. `problems` are some that it admits."""

    def build(
        self, cells: Sequence[tuple[Row, VariantSpec]], deadline: float, on_progress: OnProgress
    ) -> None:
        """Compile what the cells need. A failure is reported later, by `prepare`."""

    def prepare(self, problem: Row, variants: Sequence[VariantSpec], deadline: float) -> dict[str, CellError]:
        """Run and check each variant on the problem, and give the failures by name."""

    def sample(self, variant: VariantSpec, deadline: float) -> Sample:
        """Time a variant that passed the last `prepare`. May raise `CellError`."""

    def sensors(self) -> Sensors: ...

    def close(self) -> None: ...
