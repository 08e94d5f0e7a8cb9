"""The process that drives one card of a fleet. It never sees the store."""

import hashlib
import logging
import pickle
import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from logging.handlers import BufferingHandler
from pathlib import Path

from autotune.devices.locking import DeviceBusyError
from autotune.errors import AutotuneError
from autotune.measure.executor import ContentionStatus, Job, LocalExecutor, Outcome
from autotune.results.model import Row, Run
from autotune.runners import open_runner, refuse_unsteered
from autotune.runners.card import visible_gpus
from autotune.runners.protocol import OutOfTimeError, Runner, Setup
from autotune.shipped import SPACES
from autotune.space.model import Space, VariantSpec
from autotune.sweep.definition import SpaceDefinition
from autotune.table import Tool

ALL = "all"
NO_GPU = (
    "--device all finds no NVIDIA or AMD GPU. `autotune doctor` says why. For the CPU, pass --device cpu."
)
# Jobs that have not begun by then are handed back, so that an interruption loses little.
_LONGEST_CALL_S = 1.0


@dataclass(frozen=True)
class Order:
    """What every card of a sweep is told."""

    space: Space
    # Of the space's file, as the coordinator reads it.
    digest: str
    built_in: bool
    max_temp_c: float | None
    patience_s: float

    @classmethod
    def of(cls, space: Space, max_temp_c: float | None, patience_s: float) -> "Order":
        return cls(space, _digest(space.path), space.path.parent == SPACES.resolve(), max_temp_c, patience_s)


class Service:
    def __init__(self) -> None:
        self._log = BufferingHandler(capacity=1 << 20)
        logging.getLogger("autotune").addHandler(self._log)
        logging.getLogger("autotune").setLevel(logging.INFO)

    def serve(self, request: bytes) -> bytes:
        """Gives the error or None, the result, and what was logged."""
        method, arguments, their_now = pickle.loads(request)
        # Deadlines are on the coordinator's clock.
        self._offset_s = time.monotonic() - their_now
        try:
            error, result = None, getattr(self, method)(*arguments)
        except (AutotuneError, OutOfTimeError) as raised:
            error, result = raised, None
        records = [(each.name, each.levelno, each.getMessage()) for each in self._log.buffer]
        self._log.flush()
        return pickle.dumps((error, result, records))

    def open(self, order: Order, device: str | None, slot: int, seat: str, host: str) -> tuple[Setup, str]:
        """Gives the setup and the card's name in the fleet. `slot` numbers the workers of one machine."""
        self._space = _local_copy(order)
        runner = self._first_free(slot, needed=device == ALL) if device in (None, ALL) else self._open(device)
        place = f"{socket.gethostname()} {host} {runner.setup.pci_bus_id or seat}"
        card = hashlib.sha256(place.encode()).hexdigest()[:12]
        self._station = LocalExecutor(runner, order.max_temp_c, order.patience_s, card)
        return replace(runner.setup, usage=None), card

    def describe(self, workload: Sequence[Row]) -> tuple[Run, Mapping[str, Tool]]:
        self._station.validate(workload)
        definition = SpaceDefinition(self._space, self._station, workload)
        variants = list(filter(definition.suits_arch, self._space.variants))
        if not any(definition.admissible(variants, problem) for problem in workload):
            raise AutotuneError(f"no variant's `requires` holds on {self._station.setup.arch}.")
        return definition.run(variants), definition.toolchain

    def ping(self) -> None:
        pass

    def validate(self, problems: Sequence[Row]) -> str | None:
        """Gives the objection, since an error would say that this worker is unfit."""
        try:
            self._station.validate(problems)
        except AutotuneError as error:
            return str(error)
        return None

    def source_hash(self, variant: VariantSpec, problems: Sequence[Row]) -> str:
        return self._station.source_hash(variant, problems)

    def build(self, cells: Sequence[tuple[Row, VariantSpec]], deadline: float) -> None:
        self._station.build(cells, deadline + self._offset_s, lambda done, total: None)

    def do(self, jobs: Sequence[Job]) -> tuple[list[Outcome], float]:
        """The outcomes of the first few, and the time that each took."""
        start, outcomes = time.monotonic(), []
        for job in jobs:
            outcomes.append(self._station.do(replace(job, deadline=job.deadline + self._offset_s)))
            if time.monotonic() - start > _LONGEST_CALL_S:
                break
        return outcomes, (time.monotonic() - start) / len(outcomes)

    def settle(self, deadline: float) -> Sequence[ContentionStatus]:
        return self._station.settle(deadline + self._offset_s)

    def _open(self, device: str | None) -> Runner:
        refuse_unsteered(self._space, device)
        return open_runner(self._space, device)

    def _first_free(self, slot: int, *, needed: bool) -> Runner:
        gpus, busy = list(visible_gpus()), None
        for turn in range(len(gpus)):
            try:
                return self._open(gpus[(slot + turn) % len(gpus)])
            except DeviceBusyError as error:
                busy = busy or error
        if busy:
            raise AutotuneError(f"it has no GPU to itself. Start one worker for each GPU. {busy}")
        if needed:
            raise AutotuneError(NO_GPU)
        return self._open(None)


def _local_copy(order: Order) -> Space:
    space = replace(order.space, path=SPACES / order.space.path.name) if order.built_in else order.space
    fix = "Keep the space, its kernels and its builds on a file system that all workers share, at one path."
    try:
        if _digest(space.path) != order.digest:
            raise AutotuneError(f"its {space.path} differs from this machine's. {fix}")
    except OSError as error:
        raise AutotuneError(f"it cannot read {space.path}: {error.strerror}. {fix}") from error
    for label, path in {**space.runner.get("builds", {}), **space.runner.get("models", {})}.items():
        if not (space.path.parent / path).exists():
            raise AutotuneError(f"it does not have {path}, for {label}. {fix}")
    return space


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
