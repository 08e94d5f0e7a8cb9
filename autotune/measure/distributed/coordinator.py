"""Open each worker's GPU, group identical GPUs into pools, and sweep with each pool in a thread."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Generic, TypeVar

from autotune.errors import AutotuneError
from autotune.measure.definition import Description
from autotune.measure.distributed.cluster import Cluster, LocalCluster
from autotune.measure.distributed.fleet import Device, Fleet
from autotune.measure.distributed.pool import DevicePool
from autotune.measure.distributed.service import ALL, NO_GPU, WorkerSpec
from autotune.runners.card import visible_gpus
from autotune.space.workload import Workload

_log = logging.getLogger(__name__)
# How long the first worker may take to appear, and how long the first card waits for the others to open.
_QUEUE_S, _STRAGGLERS_S, _POLL_S = 3600.0, 20.0, 0.1
T = TypeVar("T")


def open_cluster(device: str | None, scheduler: str | None) -> Cluster:
    """Return the cluster that `--device` and `--scheduler` ask for."""
    names = [each.strip() for each in device.split(",")] if device else []
    spelt = [each.lower() for each in names]
    if len(names) > 1 and (ALL in spelt or "" in spelt or len(set(spelt)) < len(spelt)):
        raise AutotuneError(f"--device {device}: write all, or each device once, as in cuda:0,cuda:2.")
    if scheduler is None:
        if spelt == [ALL] and not (names := list(visible_gpus())):
            raise AutotuneError(NO_GPU)
        return LocalCluster(names)
    if len(names) > 1:
        raise AutotuneError(f"--device {device}: a cluster's worker drives one device, so name one or none.")
    try:
        import distributed  # noqa: F401
    except ImportError as error:
        raise AutotuneError(
            "--scheduler needs Dask. Run: pip install 'dispatch-autotune[cluster]'"
        ) from error
    from autotune.measure.distributed.dask import DaskCluster

    return DaskCluster(scheduler, ALL if spelt == [ALL] else next(iter(names), None))


@dataclass
class Coordinator(Generic[T]):
    fleet: Fleet
    spec: WorkerSpec
    workload_on: Callable[[str], Workload]
    # Sweeps with a pool. It is also told how many kinds of card there are so far.
    sweep: Callable[[DevicePool, Description, int], T]
    deadline: float
    # Where several kinds of card are a mistake, the advice to give.
    one_kind: str | None

    def __post_init__(self) -> None:
        self._opening: dict[str, Future[tuple[Description, Device] | str]] = {}
        self._refusals: dict[str, str] = {}
        self._pools: dict[str, tuple[Description, Future[T]]] = {}
        self._workload_lock = threading.Lock()

    def run(self) -> list[T]:
        """Return each kind's result. If one sweep fails, the others finish before its error is raised."""
        self._admit(self._first_devices())
        while wait([sweep for _, sweep in self._pools.values()], _POLL_S).not_done:
            self._admit(self._poll_workers())
        return [self._pools[kind][1].result() for kind in sorted(self._pools)]

    def _first_devices(self) -> dict[str, tuple[Description, Device]]:
        start, found = time.monotonic(), self._poll_workers()
        if not self.fleet.started:
            _log.info("The scheduler has no workers yet. Waiting for the first.")
        while not found:
            if not self._opening and self._refusals:
                (worker, cause), *others = sorted(self._refusals.items())
                raise AutotuneError(worker + f" (and {len(others)} more)" * bool(others) + f": {cause}")
            waited_s = time.monotonic() - start
            if not self._opening and waited_s >= min(_QUEUE_S, max(self.deadline - start, _STRAGGLERS_S)):
                raise AutotuneError(f"No worker has joined the scheduler in {waited_s:.0f} s. Start some.")
            time.sleep(_POLL_S)
            found = self._poll_workers()
        wait(self._opening.values(), min(_STRAGGLERS_S, max((self.deadline - time.monotonic()) / 10, 1)))
        found |= self._poll_workers()
        if self.one_kind and len(kinds := {each.kind for each, _ in found.values()}) > 1:
            raise AutotuneError(f"The cards are {' and '.join(sorted(kinds))}. {self.one_kind}")
        return found

    def _poll_workers(self) -> dict[str, tuple[Description, Device]]:
        """Drop the workers that have left, start the new ones, and return those that have opened since."""
        fleet, hosts, found = self.fleet, self.fleet.cluster.workers(), {}
        for worker in fleet.devices.copy().keys() - hosts.keys():
            fleet.lose(worker, "it left the cluster")
        for worker in sorted(hosts.keys() - fleet.started):
            fleet.started.add(worker)
            slot = sorted(each for each in hosts if hosts[each] == hosts[worker]).index(worker)
            self._opening[worker] = fleet.threads.submit(self._open, worker, hosts[worker], slot)
        for worker in [worker for worker, opening in self._opening.items() if opening.done()]:
            if not isinstance(outcome := self._opening.pop(worker).result(), str):
                found[worker] = outcome
            elif worker in hosts:
                self._refusals[worker] = outcome
        return found

    def _open(self, worker: str, host: str, slot: int) -> tuple[Description, Device] | str:
        """Return the worker's device, or else why it cannot be used."""
        setup = workload = None
        try:
            device = self.fleet.cluster.start(worker)
            setup = self.fleet.call([worker], "open", self.spec, device, slot, worker, host)
            with self._workload_lock:
                workload = self.workload_on(setup.arch)
            description, card = self.fleet.call([worker], "describe", workload)
        except (AutotuneError, ConnectionError) as error:
            # A workload that cannot be made is the user's mistake and not the worker's.
            if setup and workload is None:
                raise
            return str(error) if isinstance(error, AutotuneError) else f"it was lost at the start: {error}."
        return description, Device(description.kind, host, card)

    def _admit(self, found: Mapping[str, tuple[Description, Device]]) -> None:
        """Put devices into their pools. Where cards of one kind differ, the most that agree make the pool."""
        votes = Counter(each.traits for each, _ in found.values())
        first = {kind: each for kind, (each, _) in self._pools.items()}
        closed = self._pools and (self.one_kind or time.monotonic() >= self.deadline)
        for worker in sorted(found, key=lambda each: (-votes[found[each][0].traits], each)):
            new, device = found[worker]
            if closed and new.kind not in first:
                self._refusals[worker] = f"it is the first {new.kind}, and came after the start."
            elif unlike := sorted({name for name, _ in new.traits ^ first.setdefault(new.kind, new).traits}):
                self._refusals[worker] = f"it differs from the other {new.kind} in {', '.join(unlike[:4])}."
            else:
                self.fleet.devices[worker] = device
        while self._refusals:
            worker, cause = self._refusals.popitem()
            _log.warning("%s is left out: %s", worker, cause)
            self.fleet.cluster.stop(worker)
        for kind in sorted(first.keys() - self._pools.keys()):
            pool = DevicePool(self.fleet, kind, first[kind].setup)
            _log.info("Starting on %d x %s.", pool.size, kind)
            self._pools[kind] = (
                first[kind],
                self.fleet.threads.submit(self.sweep, pool, first[kind], len(first)),
            )
