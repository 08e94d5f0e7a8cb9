"""A Dask cluster. Dask places each request on a free worker, and moves it if that worker is lost."""

import logging
import pkgutil
import secrets
import threading
import weakref
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

from distributed import Client, Event, get_worker
from distributed.comm import get_address_host

from autotune.errors import AutotuneError
from autotune.measure.distributed.cluster import ServiceProcess
from autotune.version import VERSION

_CONNECT_S, _STOP_S, _POLL_S = 10, 2, 0.5
# On a worker, by sweep and address. A task's result owns each, and Dask drops it with the coordinator.
_processes: "weakref.WeakValueDictionary[tuple[str, str], ServiceProcess]" = weakref.WeakValueDictionary()


def start_service(sweep: str) -> ServiceProcess:
    return _processes.setdefault((sweep, get_worker().address), ServiceProcess())


def stop_service(sweep: str, dask_worker: Any) -> None:
    _processes.pop((sweep, dask_worker.address)).close()


def serve(sweep: str, task: str, request: bytes) -> tuple[list[str], bytes | str]:
    # Dask would repeat a request that kills workers until it has killed four. The pool allows it two.
    if (begun := Event(task)).is_set():
        return [], "its Dask worker died"
    begun.set()
    address = get_worker().address
    process = _processes.get((sweep, address))
    reply = process.serve(request) if process else "it was stopped"
    begun.clear()
    return [address], reply


class DaskCluster:
    def __init__(self, address: str, device: str | None) -> None:
        self._address, self._device, self._sweep = address, device, secrets.token_hex(8)
        self._services: dict[str, Any] = {}
        try:
            self._client = Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise AutotuneError(
                f"--scheduler {address}: no Dask scheduler answers there ({_first_line(error)}). Give the "
                "address that it printed, such as tcp://HOST:8786."
            ) from error

    def workers(self) -> Mapping[str, str]:
        try:
            if self._client.status != "running":
                raise OSError("the connection was closed")
            return {address: get_address_host(address) for address in self._client.nthreads()}
        # What Dask raises depends on how far it has got in closing the client.
        except Exception as error:
            raise AutotuneError(
                f"The scheduler at {self._address} was lost ({_first_line(error)}). What was finished is "
                "kept, and the same command resumes."
            ) from error

    def start(self, worker: str) -> str | None:
        fix = f"Run there: pip install 'dispatch-autotune=={VERSION}'"
        try:
            version = self._result([worker], "autotune.version:VERSION.strip")
        except (ImportError, AttributeError) as error:
            raise AutotuneError(f"it does not have dispatch-autotune. {fix}") from error
        if version != VERSION:
            raise AutotuneError(f"it has dispatch-autotune {version}, and this machine has {VERSION}. {fix}")
        service = self._services[worker] = self._submit([worker], f"{__name__}:start_service", self._sweep)
        self._result([worker], "builtins:id", service)
        return self._device

    def send(self, workers: Collection[str], request: bytes) -> tuple[Collection[str], bytes | str]:
        try:
            by, reply = self._result(workers, f"{__name__}:serve", self._sweep, secrets.token_hex(8), request)
        except ConnectionError as error:
            by, reply = [], str(error)
        return by or set(workers) - self.workers().keys(), reply

    def stop(self, worker: str) -> None:
        self._stop([worker])
        self._services.pop(worker, None)

    def close(self) -> None:
        self._stop(list(self._services))
        # A client that has lost its scheduler logs tracebacks as it gives up reconnecting.
        log = logging.getLogger("distributed.client")
        was_disabled, log.disabled = log.disabled, True
        with suppress(OSError):
            self._client.close(timeout=_CONNECT_S)
        log.disabled = was_disabled

    def _stop(self, workers: Collection[str]) -> None:
        def stop() -> None:
            if live := [each for each in self.workers() if each in workers]:
                self._client.run(stop_service, self._sweep, workers=live, on_error="ignore")

        # A machine that has hung would not answer for a long time.
        wait([_in_thread(stop)], _STOP_S)

    def _submit(self, workers: Collection[str], function: str, *arguments: Any) -> Any:
        """Submit a call of the function by its name, so that the scheduler needs no copy of this package."""
        call = partial(lambda name, *values: pkgutil.resolve_name(name)(*values), function)
        return self._client.submit(call, *arguments, workers=list(workers), pure=False)

    def _result(self, workers: Collection[str], function: str, *arguments: Any) -> Any:
        """Wait for the call. Dask would wait for ever once all of `workers` have left."""
        answer = _in_thread((task := self._submit(workers, function, *arguments)).result)
        while not wait([answer], _POLL_S).done:
            if self.workers().keys().isdisjoint(workers):
                task.cancel()
                raise ConnectionError("it left the cluster")
        if (error := answer.exception()) and not isinstance(error, ImportError | AttributeError):
            raise ConnectionError(_first_line(error)) from error
        return answer.result()


def _in_thread(function: Callable[[], Any]) -> "Future[Any]":
    """Call the function in a daemon thread, which cannot keep the program from ending."""
    answer: Future[Any] = Future()

    def run() -> None:
        try:
            answer.set_result(function())
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return answer


def _first_line(error: BaseException) -> str:
    return next(iter(str(error).splitlines()), type(error).__name__).rstrip(".")
