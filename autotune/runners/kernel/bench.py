"""The worker's side of the kernel runner: it owns the device, and checks and times plans on it."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from autotune.devices import open_device
from autotune.devices.protocol import DeviceInfo, OutOfMemoryError, Sensors, Work
from autotune.family import Params, Plan, Problem
from autotune.family.binding import Binder
from autotune.family.loading import Family
from autotune.results.model import Status
from autotune.runners.bench.bench import Bench, Checked
from autotune.runners.kernel.bandwidth import copy_bytes_per_s
from autotune.runners.kernel.blas_probe import multiply_once
from autotune.runners.kernel.harness import Harness
from autotune.runners.kernel.memory import Memory
from autotune.runners.kernel.operands import Operands
from autotune.runners.protocol import CellError, Sample
from autotune.space.model import Timing


class KernelBench(Bench):
    most_launches = 16

    def __init__(self, device: str, family: Path, timing: Timing) -> None:
        self._device = open_device(device)
        self._stack = ExitStack()
        self._stack.enter_context(self._device.current())
        self._binder, self._memory = Binder(self._device), Memory(self._device)
        self._harness = Harness(self._device, self._binder, self._memory)
        self._family, self._timing = Family(family), timing
        self.host_clock = not self._device.info.target.is_gpu
        self._next_copy = 0

    def describe(self) -> tuple[DeviceInfo, str, str]:
        return self._device.info, self._binder.compiler.identity, self._device.pci_bus_id

    def multiply_once(self, library: str) -> None:
        multiply_once(self._device, library)

    def copy_bytes_per_s(self) -> float | None:
        return copy_bytes_per_s(self._device)

    def load(self, problem: Problem) -> None:
        self._device.drop_graphs()
        self._problem = problem
        self._plans: dict[str, Plan] = {}
        try:
            self._place()
        except OutOfMemoryError:
            self._memory.release()
            self._place()

    def check(self, name: str, params: Params) -> Checked:
        plan = self._family.plan(self._problem, params, self._device.info.target)
        work = self._binder.bind(plan, self._operands.addresses(plan, self._take_copies(1)))
        self._operands.poison(plan)
        time_us = self._device.time_us(work)
        if fault := self._operands.fault(plan):
            # It may have written over the inputs, and the next variant must not take the blame.
            self._memory.contents.clear()
            self._place()
            raise CellError(Status.WRONG, fault)
        self._plans[name] = plan
        return Checked(time_us, self.most_launches)

    def arm(self, launches: int) -> None:
        """Capture a graph for each variant. If one capture fails, all are timed with plain launches."""
        self._launches = launches
        self._graphs: Mapping[str, Work | None] = {}
        self._flags: tuple[str, ...] = ()
        if not self.host_clock and self._timing.launch == "graph":
            self._graphs = {name: self._device.capture(self._repeated(name, 0)) for name in self._plans}
            if not all(self._graphs.values()):
                self._graphs, self._flags = {}, ("capture_failed",)

    def sensors(self) -> Sensors:
        return self._device.sensors()

    def time(self, name: str) -> Sample:
        work = self._graphs.get(name) or self._repeated(name, self._take_copies(self._launches))
        if self._timing.weights == "warm":
            work()
        elif not self.host_clock:
            self._harness.evict()
        time_us = self._device.time_us(work) / self._launches
        peak = self._device.info.peak_bytes_per_s
        too_fast = (
            self._timing.weights == "cold" and peak and self._operands.weight_bytes > peak * time_us / 1e6
        )
        return Sample(time_us, (*self._flags, "faster_than_memory") if too_fast else self._flags)

    def _place(self) -> None:
        cold = self._timing.weights == "cold"
        self._operands = Operands(
            self._device, self._memory, self._harness, self._family, self._problem, cold, self.most_launches
        )

    def _take_copies(self, count: int) -> int:
        self._next_copy += count
        return self._next_copy - count

    def _repeated(self, name: str, first_copy: int) -> Work:
        plan, copies = self._plans[name], range(first_copy, first_copy + self._launches)
        launches = [self._binder.bind(plan, self._operands.addresses(plan, copy)) for copy in copies]

        def work() -> None:
            for launch in launches:
                launch()

        return work
