"""The coordinator's calls to the devices of a cluster, and its record of which are in service."""

import logging
import pickle
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from autotune.errors import AutotuneError
from autotune.measure import contention
from autotune.measure.distributed.cluster import Cluster

_log = logging.getLogger(__name__)
_MOST_THREADS = 1024


class FaultyWorkerError(AutotuneError):
    """A worker raised an error, and is left out for good. One that dies raises `ConnectionError`."""


@dataclass(frozen=True)
class Device:
    kind: str
    host: str
    # The name under which the store remembers the problems that it timed.
    card: str


class Fleet:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.threads = cluster, ThreadPoolExecutor(_MOST_THREADS)
        # By worker. One that is lost leaves both, so that the coordinator starts it again.
        self.started: set[str] = set()
        self.devices: dict[str, Device] = {}
        self.closed = False
        self._logged: set[str] = set()

    def call(self, workers: Collection[str], method: str, *arguments: Any) -> Any:
        """Call a method of the `DeviceService` of whichever of `workers` is free."""
        served_by, reply = self.cluster.send(workers, pickle.dumps((method, arguments, time.monotonic())))
        if isinstance(reply, str):
            for worker in served_by:
                self.lose(worker, reply)
            raise ConnectionError(reply)
        [worker], (error, result, records) = served_by, pickle.loads(reply)
        for name, level, message in records:
            # Most messages would come from every worker, but contention is about one card.
            if name == contention.__name__ or message not in self._logged:
                self._logged.add(message)
                logging.getLogger(name).log(level, "%s: %s", worker, message)
        if isinstance(error, AutotuneError) and (device := self.devices.pop(worker, None)):
            self.cluster.stop(worker)
            if self.of_kind(device.kind):
                _log.warning("%s is left out from here on: %s", worker, error)
            raise FaultyWorkerError(f"{worker}: {error}") from error
        if error:
            raise error
        return result

    def of_kind(self, kind: str) -> dict[str, Device]:
        return {worker: each for worker, each in self.devices.copy().items() if each.kind == kind}

    def lose(self, worker: str, cause: str) -> None:
        if self.devices.pop(worker, None) and not self.closed:
            _log.warning("%s was lost (%s). Its unfinished problems are done again.", worker, cause)
            self.cluster.stop(worker)
            self.started.discard(worker)

    def close(self) -> None:
        self.closed = True
        self.cluster.close()
        self.threads.shutdown()
