"""The process that drives one device for a coordinator. It never sees the store."""

import hashlib
import logging
import math
import pickle
import socket
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from logging.handlers import BufferingHandler
from pathlib import Path

from autotune.devices.locking import DeviceBusyError
from autotune.errors import AutotuneError
from autotune.measure.definition import Description, describe
from autotune.measure.executor import ContentionStatus, Job, LocalExecutor, Outcome
from autotune.results.model import Row
from autotune.runners import open_runner, plugin_of
from autotune.runners.card import visible_gpus
from autotune.runners.protocol import OutOfTimeError, Runner, Setup
from autotune.shipped import SPACES
from autotune.space.model import Space, VariantSpec
from autotune.space.workload import Workload

ALL = "all"
NO_GPU = (
    "--device all finds no NVIDIA or AMD GPU. `autotune doctor` says why. For the CPU, pass --device cpu."
)
# Jobs that have not begun by then are handed back, so that an interruption loses little.
_LONGEST_CALL_S = 1.0


@dataclass(frozen=True)
class WorkerSpec:
    """What every worker of a sweep is told."""

    space: Space
    # The hash of the space's file, as the coordinator reads it.
    digest: str
    built_in: bool
    max_temp_c: float | None
    patience_s: float

    @classmethod
    def of(cls, space: Space, max_temp_c: float | None, patience_s: float) -> "WorkerSpec":
        return cls(space, _digest(space.path), space.path.parent == SPACES.resolve(), max_temp_c, patience_s)


class DeviceService:
    def __init__(self) -> None:
        self._log = BufferingHandler(capacity=1 << 20)
        logging.getLogger("autotune").addHandler(self._log)
        logging.getLogger("autotune").setLevel(logging.INFO)
        # This clock minus the coordinator's, which deadlines refer to. The quickest request shows it best.
        self._offset_s = math.inf

    def serve(self, request: bytes) -> bytes:
        """Call a method. Return its error or None, its result, and what it logged."""
        method, arguments, sent_at = pickle.loads(request)
        self._offset_s = min(self._offset_s, time.monotonic() - sent_at)
        try:
            error, result = None, getattr(self, method)(*arguments)
        except (AutotuneError, OutOfTimeError) as raised:
            error, result = raised, None
        records = [(each.name, each.levelno, each.getMessage()) for each in self._log.buffer]
        self._log.flush()
        return pickle.dumps((error, result, records))

    def open(self, spec: WorkerSpec, device: str | None, slot: int, worker: str, host: str) -> Setup:
        """Open the device. `slot` numbers a machine's workers, so that each tries another GPU first."""
        self._space = _local_copy(spec)
        runner = self._first_free(slot, needed=device == ALL) if device in (None, ALL) else self._open(device)
        place = f"{socket.gethostname()} {host} {runner.setup.pci_bus_id or worker}"
        card = hashlib.sha256(place.encode()).hexdigest()[:12]
        self._executor = LocalExecutor(runner, spec.max_temp_c, spec.patience_s, card)
        self.source_hash = self._executor.source_hash
        return replace(runner.setup, usage=None)

    def describe(self, workload: Workload) -> tuple[Description, str]:
        return describe(self._space, self._executor, workload), self._executor.card

    def objection(self, problems: Sequence[Row]) -> str | None:
        """Return why the problems cannot be run. To raise it would mark this worker as faulty."""
        try:
            self._executor.validate(problems)
        except AutotuneError as error:
            return str(error)
        return None

    def build(self, cells: Sequence[tuple[Row, VariantSpec]], deadline: float) -> None:
        self._executor.build(cells, deadline + self._offset_s, lambda done, total: None)

    def run(self, jobs: Sequence[Job]) -> tuple[list[Outcome], float]:
        """Return the outcomes of the first few jobs, and the mean time that they took."""
        start, outcomes = time.monotonic(), []
        for job in jobs:
            outcomes.append(self._executor.run(replace(job, deadline=job.deadline + self._offset_s)))
            if time.monotonic() - start > _LONGEST_CALL_S:
                break
        return outcomes, (time.monotonic() - start) / len(outcomes)

    def check_contention(self, deadline: float) -> Sequence[ContentionStatus]:
        return self._executor.check_contention(deadline + self._offset_s)

    def _open(self, device: str | None) -> Runner:
        plugin_of(self._space).check_device(self._space, device)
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


def _local_copy(spec: WorkerSpec) -> Space:
    space = replace(spec.space, path=SPACES / spec.space.path.name) if spec.built_in else spec.space
    fix = "Keep the space, its kernels and its builds on a file system that all workers share, at one path."
    try:
        if _digest(space.path) != spec.digest:
            raise AutotuneError(f"its {space.path} differs from this machine's. {fix}")
    except OSError as error:
        raise AutotuneError(f"it cannot read {space.path}: {error.strerror}. {fix}") from error
    for label, path in plugin_of(space).shared_paths(space).items():
        if not (space.path.parent / path).exists():
            raise AutotuneError(f"it does not have {path}, for {label}. {fix}")
    return space


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
