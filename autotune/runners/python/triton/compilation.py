"""A pool of workers that fill Triton's cache in the background."""

import math
import os
import pickle
import signal
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from queue import LifoQueue

import joblib

from autotune.runners.protocol import CellError, OnProgress, OutOfTimeError
from autotune.runners.worker import Worker

# Each compiler takes a few hundred megabytes, and each GPU of a machine has a pool.
_MOST_WORKERS = 32


class _Compiler:
    def __init__(self) -> None:
        # The worker that times must never wait for a core.
        os.nice(10)

    def compile(self, request: bytes) -> None:
        import triton

        # An ordinary error is raised again by the launch, which reports it in the user's own terms.
        with suppress(Exception):
            source, target, options = pickle.loads(request)
            triton.compile(source, target=target, options=options)


class CompilerPool:
    """Compiles requests by their keys, first come first served. Workers start when they are first needed."""

    def __init__(self, limit_s: float) -> None:
        self._limit_s, self._closed = limit_s, False
        self._workers = [Worker(_Compiler) for _ in range(min(max(1, joblib.cpu_count() - 1), _MOST_WORKERS))]
        self._threads = ThreadPoolExecutor(len(self._workers))
        self._idle: LifoQueue[Worker] = LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._requests: dict[str, bytes] = {}
        self._jobs: dict[str, Future[str]] = {}

    def note(self, requests: Mapping[str, bytes]) -> None:
        self._requests |= requests

    def start(self, keys: Iterable[str]) -> None:
        for key in keys:
            if key not in self._jobs:
                self._jobs[key] = self._threads.submit(self._compile, self._requests[key])

    def have_ended(self, keys: Iterable[str]) -> bool:
        return all(key in self._jobs and self._jobs[key].done() for key in keys)

    def finish(self, keys: list[str], deadline: float, on_progress: OnProgress) -> None:
        self.start(keys)
        jobs = {self._jobs[key] for key in keys if not self._jobs[key].done()}
        left_s = deadline - time.monotonic() if deadline < math.inf else None
        try:
            for done, _ in enumerate(as_completed(jobs, left_s), 1):
                on_progress(done, len(jobs))
        except TimeoutError:
            raise OutOfTimeError from None

    def failure_of(self, key: str) -> str:
        """Return how the compiler crashed or hung on a request that has ended, or nothing if it did not."""
        return self._jobs[key].result()

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        # Each thread then sees its compiler end, and stops that worker itself.
        for pid in filter(None, [each.pid for each in self._workers]):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._threads.shutdown()
        for worker in self._workers:
            worker.stop()

    def _compile(self, request: bytes) -> str:
        worker = self._idle.get()
        try:
            if not self._closed:
                worker.call("compile", request, limit_s=self._limit_s)
        except CellError as error:
            return f"Triton's compiler was lost: {error.detail}"
        finally:
            self._idle.put(worker)
        return ""
