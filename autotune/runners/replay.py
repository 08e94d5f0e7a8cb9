"""The runner that reads recorded timings in place of a device."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from autotune.errors import AutotuneError
from autotune.results.model import Cell, Row, Run, Status
from autotune.runners.plugin import RunnerPlugin, read_options
from autotune.runners.protocol import CellError, NoMoreSamplesError, Runner, Sample, Setup

if TYPE_CHECKING:
    from autotune.space.model import Space, VariantSpec

_NOTE = "A replay: the search chose among recorded timings, and timed nothing."


@dataclass(frozen=True)
class Options:
    # A tidy CSV or a store, relative to the space file.
    timings: str
    arch: str | None = None


class ReplayRunner(Runner):
    """Reveals a recorded time or failure only when its cell is asked for."""

    def __init__(self, setup: Setup, cells: Iterable[Cell]) -> None:
        self.setup = replace(setup, recorded=True)
        self._cells: dict[Row, dict[str, list[Cell]]] = {}
        for cell in cells:
            self._cells.setdefault(cell.problem, {}).setdefault(cell.variant, []).append(cell)
        self._unread: dict[str, Iterator[Sample]] = {}

    def recorded(self, problem: Row) -> frozenset[str]:
        """Return the variants that have a cell for the problem."""
        return frozenset(self._cells.get(problem, ()))

    def source_hash(self, variant: VariantSpec, problems: Sequence[Row]) -> str:
        return ""

    def prepare(self, problem: Row, variants: Sequence[VariantSpec], deadline: float) -> dict[str, CellError]:
        failures = {}
        for variant in variants:
            parts = self._cells.get(problem, {}).get(variant.name, [])
            self._unread[variant.name] = (Sample(time, part.flags) for part in parts for time in part.times)
            if not parts:
                failures[variant.name] = CellError(Status.UNSUPPORTED, "the recording has no such cell")
            elif failed := [part for part in parts if part.status != Status.OK]:
                failures[variant.name] = CellError(failed[0].status, failed[0].detail)
        return failures

    def sample(self, variant: VariantSpec, deadline: float) -> Sample:
        if (sample := next(self._unread[variant.name], None)) is None:
            raise NoMoreSamplesError
        return sample


def replaying(run: Run, cells: Sequence[Cell]) -> ReplayRunner:
    """Return a runner over a run's cells. Its fingerprint tells it from that run and from other replays."""
    content = hashlib.sha256("".join(sorted(map(repr, cells))).encode()).hexdigest()[:16]
    setup = Setup(run.arch, {**run.fingerprint, "replay": content}, unit=run.unit, notes=(*run.notes, _NOTE))
    return ReplayRunner(setup, cells)


def _open(space: Space, device: str | None) -> ReplayRunner:
    from autotune.results.frames import to_cells
    from autotune.results.loading import load_results

    options = read_options(space)
    recorded, *others = load_results(space.path.parent / options.timings, arch=options.arch)
    if others or list(recorded.run.axes) != space.axis_names:
        raise AutotuneError(
            f"{space.path}: runner.timings: {options.timings} must hold the timings of one arch (set `arch` "
            f"to choose), with the axes {', '.join(space.axis_names)} in that order."
        )
    return replaying(recorded.run, to_cells(recorded))


PLUGINS = (RunnerPlugin(name="replay", open=_open, options=Options, ragged_axes=lambda space: ()),)
