"""Seats on a Dask cluster: one on each worker.

Tasks are pinned to their worker, and the fleet itself redoes a lost one, so that it can count the losses.
They name only the standard library and carry bytes, so the scheduler needs no copy of this package.
"""

import logging
import operator
import pkgutil
import secrets
import threading
import weakref
from collections.abc import Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from autotune.errors import AutotuneError
from autotune.measure.distributed.seats import Line, Process
from autotune.version import VERSION

_CONNECT_S, _STOP_S, _POLL_S = 10, 2, 0.2
# On a worker. The results of tasks own them, and Dask drops those when the coordinator is gone.
_processes: "weakref.WeakValueDictionary[str, Process]" = weakref.WeakValueDictionary()


def start_process(token: str) -> Process:
    _processes[token] = process = Process()
    return process


def stop_process(token: str) -> None:
    if process := _processes.get(token):
        process.close()


class ClusterSeats:
    def __init__(self, address: str, device: str | None) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise AutotuneError(
                "--scheduler needs Dask. Run: pip install 'dispatch-autotune[cluster]'"
            ) from error
        self._address, self._device = address, device
        try:
            self._client = Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise AutotuneError(
                f"--scheduler {address}: no Dask scheduler answers there ({_first_line(error)}). Give the "
                "address that it printed, such as tcp://HOST:8786."
            ) from error

    def listed(self) -> Mapping[str, str]:
        from distributed.comm import get_address_host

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

    def device(self, seat: str) -> str | None:
        return self._device

    def connect(self, seat: str) -> Line:
        return _WorkerLine(self._client, seat)

    def close(self) -> None:
        # A client that has lost its scheduler logs tracebacks as it gives up reconnecting.
        log = logging.getLogger("distributed.client")
        was_disabled, log.disabled = log.disabled, True
        with suppress(OSError):
            self._client.close(timeout=_CONNECT_S)
        log.disabled = was_disabled


class _WorkerLine:
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address, self._token = client, address, secrets.token_hex(8)
        self._process: Any = None
        self._closed = False

    def __call__(self, request: bytes, first: bool) -> bytes | str:
        try:
            if first:
                self._check_version()
                start = self._submit(pkgutil.resolve_name, f"{__name__}:{start_process.__name__}")
                self._process = self._submit(operator.call, start, self._token)
            return self._result(self._submit(operator.call, self._process, request, first))
        except AutotuneError:
            raise
        except Exception as error:
            return _first_line(error)

    def close(self) -> None:
        self._closed, process, self._process = True, self._process, None
        if process is not None:
            # In a thread, since a machine that has hung would not answer for a long time.
            stopping = threading.Thread(target=self._stop, daemon=True)
            stopping.start()
            stopping.join(_STOP_S)

    def _stop(self) -> None:
        with suppress(Exception):
            if self._client.status == "running" and self._address in self._client.nthreads():
                self._client.run(stop_process, self._token, workers=[self._address], on_error="ignore")

    def _check_version(self) -> None:
        fix = f"Run there: pip install 'dispatch-autotune=={VERSION}'"
        try:
            version = self._result(self._submit(pkgutil.resolve_name, "autotune.version:VERSION"))
        except (ImportError, AttributeError) as error:
            raise AutotuneError(f"it does not have dispatch-autotune. {fix}") from error
        if version != VERSION:
            raise AutotuneError(f"it has dispatch-autotune {version}, and this machine has {VERSION}. {fix}")

    def _submit(self, function: Any, *arguments: Any) -> Any:
        return self._client.submit(function, *arguments, workers=[self._address], pure=False)

    def _result(self, future: Any) -> Any:
        """A task whose worker is gone waits for ever, and a timeout in Dask can spoil an answer."""
        answer: Future[Any] = Future()

        def fetch() -> None:
            try:
                answer.set_result(future.result())
            except BaseException as error:
                answer.set_exception(error if isinstance(error, Exception) else ConnectionError("cancelled"))

        threading.Thread(target=fetch, daemon=True).start()
        while not wait([answer], _POLL_S).done:
            if self._closed:
                raise ConnectionError("it left the cluster")
        return answer.result()


def _first_line(error: Exception) -> str:
    return next(iter(str(error).splitlines()), type(error).__name__).rstrip(".")
