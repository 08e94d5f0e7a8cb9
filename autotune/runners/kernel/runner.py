"""The driver's side of the kernel runner: it compiles, and keeps a worker with a bench alive."""

from collections.abc import Sequence
from typing import Any

from autotune.devices import default_device
from autotune.devices.protocol import CompileError, DeviceError, OutOfMemoryError, Sensors, Source
from autotune.errors import AutotuneError
from autotune.family import Kernel
from autotune.family.hashing import SourceHasher
from autotune.family.sources import Sources
from autotune.results.model import Row, Status
from autotune.runners.card import Card
from autotune.runners.kernel.bench import Bench
from autotune.runners.kernel.compilation import CompilerPool
from autotune.runners.kernel.options import family_of
from autotune.runners.protocol import CellError, OnProgress, Runner, Sample, Setup
from autotune.runners.worker import Worker
from autotune.space.model import Space, VariantSpec
from autotune.table.values import problem_text

# Inputs and the reference are the family's Python, not a kernel that may hang.
_LOAD_LIMIT_S = 600


class KernelRunner(Runner):
    def __init__(self, space: Space, device: str | None) -> None:
        self._space, self._family, self._sources = space, family_of(space), Sources()
        self._worker = Worker(Bench, device or default_device(), self._family.path, space.timing)
        try:
            self._info, compiler = self._worker.call("describe", limit_s=_LOAD_LIMIT_S)
            address = self._worker.call("pci_bus_id", limit_s=_LOAD_LIMIT_S)
            self._card = Card(address, self._info.target.arch, lambda: [self._worker])
            copying = self._worker.call("copy_bytes_per_s", limit_s=_LOAD_LIMIT_S) if space.traffic else None
        except AutotuneError:
            self._worker.stop()
            raise
        except DeviceError as error:
            raise AutotuneError(
                f"The device cannot be opened ({error}). Is another program using it?"
            ) from error
        target = self._target = self._info.target
        self._hasher = SourceHasher(space, self._family, target, self._sources)
        self._compilers = CompilerPool(target, compiler, space.timing.compile_limit_s)
        launch = space.timing.launch if target.is_gpu else "plain"
        fingerprint = {
            "device": self._info.name,
            "compute_units": str(target.compute_units),
            "compiler": compiler,
            "timing": f"{space.timing.weights} weights, {launch} launches",
            **self._info.fingerprint,
        }
        self.setup = Setup(
            target.arch,
            fingerprint,
            self._info.versions,
            copy_bytes_per_s=copying,
            pci_bus_id=address,
            usage=self._card.usage,
        )

    def validate(self, problems: Sequence[Row]) -> None:
        for problem in map(self._space.problem, problems):
            need_bytes = sum(array.size_bytes for array in self._family.arrays(problem).values())
            if need_bytes > self._info.memory_bytes:
                raise AutotuneError(
                    f"{problem_text(problem)} needs {need_bytes / 2**30:,.1f} GiB, and {self._info.name} has "
                    f"{self._info.memory_bytes / 2**30:,.1f} GiB of memory. Choose smaller sizes with --set."
                )

    def source_hash(self, variant: VariantSpec, problems: Sequence[Row]) -> str:
        return self._hasher(variant, problems)

    def build(
        self, cells: Sequence[tuple[Row, VariantSpec]], deadline: float, on_progress: OnProgress
    ) -> None:
        self._compilers.compile(
            (source for cell in cells for source in self._units(*cell)), deadline, on_progress
        )

    def prepare(self, problem: Row, variants: Sequence[VariantSpec], deadline: float) -> dict[str, CellError]:
        units = {variant.name: self._units(problem, variant) for variant in variants}
        self._compilers.compile(
            (each for found in units.values() for each in found), deadline, lambda *_: None
        )
        failures = {
            name: CellError(Status.COMPILE_ERROR, log)
            for name, found in units.items()
            for source in found
            if (log := self._compilers.outcomes[source])
        }
        self._problem = problem
        self._passed = [variant for variant in variants if variant.name not in failures]
        self._failures = failures
        self._arm(deadline)
        return dict(self._failures)

    def sample(self, variant: VariantSpec, deadline: float) -> Sample:
        if not self._worker.running:
            self._arm(deadline)
        if variant.name in self._failures:
            raise self._failures[variant.name]
        try:
            return self._call(deadline, "sample", variant.name)
        except CellError:
            self._passed.remove(variant)
            raise

    def sensors(self) -> Sensors:
        try:
            return self._call(float("inf"), "sensors") if self._worker.running else Sensors()
        except CellError:
            return Sensors()

    def close(self) -> None:
        self._worker.stop()
        self._compilers.close()
        self._card.release()

    def _kernels(self, problem: Row, variant: VariantSpec) -> list[Kernel]:
        return self._family.plan(self._space.problem(problem), variant.params, self._target).kernels

    def _units(self, problem: Row, variant: VariantSpec) -> list[Source]:
        return [self._sources(kernel) for kernel in self._kernels(problem, variant)]

    def _arm(self, deadline: float) -> None:
        """Check the variants that have not failed, starting over whenever one takes the worker with it."""
        while self._passed:
            try:
                self._call(deadline, "load", self._space.problem(self._problem), limit_s=_LOAD_LIMIT_S)
                if self._check_each(deadline):
                    if self._passed:
                        self._call(deadline, "arm")
                    return
            except CellError as error:
                self._failures |= {variant.name: error for variant in self._passed}
                self._passed = []

    def _check_each(self, deadline: float) -> bool:
        for variant in list(self._passed):
            try:
                self._call(deadline, "check", variant.name, variant.params)
            except CellError as error:
                self._failures[variant.name] = error
                self._passed.remove(variant)
                if not self._worker.running:
                    return False
        return True

    def _call(self, deadline: float, method: str, *arguments: Any, limit_s: float | None = None) -> Any:
        try:
            return self._worker.call(
                method, *arguments, limit_s=limit_s or self._space.timing.limit_s, deadline=deadline
            )
        except (OutOfMemoryError, MemoryError) as error:
            raise CellError(Status.OUT_OF_MEMORY, str(error)) from error
        except CompileError as error:
            raise CellError(Status.COMPILE_ERROR, str(error)) from error
        except DeviceError as error:
            # A fault on a GPU spoils its context for good.
            self._worker.stop()
            raise CellError(Status.CRASHED, str(error)) from error
