"""The places where a fleet's cards are driven, and those of this machine."""

import os
import pickle
import signal
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Protocol

from autotune.errors import AutotuneError
from autotune.runners.protocol import CellError
from autotune.runners.worker import Worker

# The runners limit every kernel and compiler themselves.
_CALL_LIMIT_S = 7 * 86400


class Line(Protocol):
    """The way to one `Service`."""

    def __call__(self, request: bytes, first: bool) -> bytes | str:
        """The reply, or else in words why none will ever come."""

    def close(self) -> None:
        """From any thread. It ends a call that is under way."""


class Seats(Protocol):
    def listed(self) -> Mapping[str, str]:
        """The seats that there are now, each with its machine's name."""

    def device(self, seat: str) -> str | None: ...

    def connect(self, seat: str) -> Line: ...

    def close(self) -> None: ...


def _service() -> object:
    # Imported only in the process that hosts it.
    from autotune.measure.distributed.service import Service

    return Service()


class Process:
    """A `Service` on this machine. It ends, and frees its card, when nothing refers to this any more."""

    def __init__(self) -> None:
        self._worker, self._calling, self._closed = Worker(_service), threading.Lock(), False
        weakref.finalize(self, self._worker.stop)

    def __call__(self, request: bytes, first: bool) -> bytes | str:
        with self._calling:
            if self._closed or not (first or self._worker.running):
                return "it was stopped"
            try:
                return self._worker.call("serve", request, limit_s=_CALL_LIMIT_S)
            except CellError as error:
                return error.detail
            except AutotuneError as error:
                return pickle.dumps((error, None, []))

    def close(self) -> None:
        self._closed = True
        while not self._calling.acquire(timeout=0.02):
            if pid := self._worker.pid:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(pid, signal.SIGKILL)
        try:
            self._worker.stop()
        finally:
            self._calling.release()


class LocalSeats:
    """One for each named device."""

    def __init__(self, devices: Sequence[str]) -> None:
        self._devices = devices

    def listed(self) -> Mapping[str, str]:
        return dict.fromkeys(self._devices, "")

    def device(self, seat: str) -> str | None:
        return seat

    def connect(self, seat: str) -> Line:
        return Process()

    def close(self) -> None:
        pass
