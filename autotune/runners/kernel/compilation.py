"""Compiling many kernels at once, each in a worker, into the cache."""

from collections.abc import Iterable
from queue import LifoQueue

import joblib

from autotune.devices.protocol import CompileError, Source, Target
from autotune.family.cache import BinaryCache, CachingCompiler
from autotune.runners.protocol import CellError, OnProgress
from autotune.runners.worker import Worker

_LOG_CHARACTERS = 2000


class CompilerPool:
    def __init__(self, target: Target, compiler_identity: str, limit_s: float) -> None:
        self.cache = BinaryCache(target, compiler_identity)
        # For each source seen so far: None if it is in the cache, or else why it did not compile.
        self.outcomes: dict[Source, str | None] = {}
        self._limit_s = limit_s
        self._workers = [Worker(CachingCompiler, target) for _ in range(joblib.cpu_count())]

    def compile(
        self, sources: Iterable[Source], deadline: float, on_progress: OnProgress | None = None
    ) -> None:
        new = [each for each in dict.fromkeys(sources) if each not in self.outcomes]
        self.outcomes |= {each: None for each in new if self.cache.get(each) is not None}
        missing = [each for each in new if each not in self.outcomes]
        if not missing:
            return
        idle: LifoQueue[Worker] = LifoQueue()
        for worker in self._workers:
            idle.put(worker)
        # joblib's threads only wait. A pool of its processes would be lost whole when one compiler aborts.
        jobs = joblib.Parallel(len(self._workers), backend="threading", return_as="generator_unordered")
        calls = (joblib.delayed(self._one)(each, idle, deadline) for each in missing)
        for done, _ in enumerate(jobs(calls), 1):
            if on_progress:
                on_progress(done, len(missing))

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()

    def _one(self, source: Source, idle: LifoQueue[Worker], deadline: float) -> None:
        worker = idle.get()
        try:
            worker.call("compile", source, limit_s=self._limit_s, deadline=deadline)
            self.outcomes[source] = None
        except CompileError as error:
            self.outcomes[source] = (
                str(error).strip()[:_LOG_CHARACTERS] or f"{source.name}: the compiler failed"
            )
        except CellError as error:
            self.outcomes[source] = f"{source.name}: the compiler was lost: {error.detail}"
        finally:
            idle.put(worker)
