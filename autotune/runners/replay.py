"""Recorded timings in place of a device."""

from collections.abc import Iterable, Iterator, Sequence

from autotune.devices.protocol import Sensors
from autotune.results.model import Cell, Row, Status
from autotune.runners.protocol import CellError, OnProgress, Sample, Setup
from autotune.space.model import VariantSpec


class NoMoreSamplesError(Exception):
    """The cell's recorded samples are used up. To repeat one would pass for a precision that it lacks."""


class ReplayRunner:
    """It tells which cells exist. A time or a failure comes out only when its cell is asked for."""

    def __init__(self, setup: Setup, cells: Iterable[Cell]) -> None:
        self.setup = setup
        self._cells: dict[Row, dict[str, list[Cell]]] = {}
        for cell in cells:
            self._cells.setdefault(cell.problem, {}).setdefault(cell.variant, []).append(cell)
        self._unread: dict[str, Iterator[Sample]] = {}

    def recorded(self, problem: Row) -> frozenset[str]:
        """The variants that have a cell for the problem."""
        return frozenset(self._cells.get(problem, ()))

    def validate(self, problems: Sequence[Row]) -> None:
        pass

    def source_hash(self, variant: VariantSpec, problems: Sequence[Row]) -> str:
        return ""

    def build(
        self, cells: Sequence[tuple[Row, VariantSpec]], deadline: float, on_progress: OnProgress
    ) -> None:
        pass

    def prepare(self, problem: Row, variants: Sequence[VariantSpec], deadline: float) -> dict[str, CellError]:
        failures = {}
        for variant in variants:
            parts = self._cells[problem][variant.name]
            self._unread[variant.name] = (Sample(time, part.flags) for part in parts for time in part.times)
            if failed := [part for part in parts if part.status != Status.OK]:
                failures[variant.name] = CellError(failed[0].status, failed[0].detail)
        return failures

    def sample(self, variant: VariantSpec, deadline: float) -> Sample:
        if (sample := next(self._unread[variant.name], None)) is None:
            raise NoMoreSamplesError
        return sample

    def sensors(self) -> Sensors:
        return Sensors()

    def close(self) -> None:
        pass
