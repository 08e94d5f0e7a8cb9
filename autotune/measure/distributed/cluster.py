"""Workers that each drive one device, and the cluster that this machine's devices make without Dask."""

import os
import pickle
import signal
import threading
import weakref
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Protocol

from autotune.errors import AutotuneError
from autotune.measure.distributed.service import DeviceService
from autotune.runners.protocol import CellError
from autotune.runners.worker import Worker

# The runners limit every kernel and compiler themselves.
_CALL_LIMIT_S = 7 * 86400


class Cluster(Protocol):
    def workers(self) -> Mapping[str, str]:
        """Return the host of each worker that exists now."""

    def start(self, worker: str) -> str | None:
        """Give the worker a new `DeviceService`, and return the device that it is to open."""

    def send(self, workers: Collection[str], request: bytes) -> tuple[Collection[str], bytes | str]:
        """Serve a request on any one of `workers`. Return that one and its reply.

        If no reply will come, return the workers that are known to be lost and the cause.
        """

    def stop(self, worker: str) -> None:
        """End the worker's service, even during a call, and so free its device."""

    def close(self) -> None: ...


class ServiceProcess:
    """A `DeviceService` in a process of its own, which ends when this object is garbage collected."""

    def __init__(self) -> None:
        self._worker, self._calling, self._closed = Worker(DeviceService), threading.Lock(), False
        weakref.finalize(self, self._worker.stop)

    def serve(self, request: bytes) -> bytes | str:
        """Return the reply, or else the cause of the process's death."""
        with self._calling:
            try:
                if not self._closed:
                    return self._worker.call("serve", request, limit_s=_CALL_LIMIT_S)
            except CellError as error:
                self._closed = True
                return error.detail
            except AutotuneError as error:
                return pickle.dumps((error, None, []))
            return "it was stopped"

    def close(self) -> None:
        self._closed = True
        while not self._calling.acquire(timeout=0.02):
            if pid := self._worker.pid:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(pid, signal.SIGKILL)
        self._worker.stop()
        self._calling.release()


class LocalCluster:
    """A worker for each named device of this machine. A request goes to the one that has idled longest."""

    def __init__(self, devices: Sequence[str]) -> None:
        self._devices, self._idle, self._freed = devices, list(devices), threading.Condition()
        self._processes: dict[str, ServiceProcess] = {}

    def workers(self) -> Mapping[str, str]:
        return dict.fromkeys(self._devices, "")

    def start(self, worker: str) -> str:
        self._processes[worker] = ServiceProcess()
        return worker

    def send(self, workers: Collection[str], request: bytes) -> tuple[Collection[str], bytes | str]:
        with self._freed:
            worker = self._freed.wait_for(lambda: [each for each in self._idle if each in workers])[0]
            self._idle.remove(worker)
        try:
            return [worker], self._processes[worker].serve(request)
        finally:
            with self._freed:
                self._idle.append(worker)
                self._freed.notify_all()

    def stop(self, worker: str) -> None:
        self._processes[worker].close()

    def close(self) -> None:
        for process in list(self._processes.values()):
            process.close()
