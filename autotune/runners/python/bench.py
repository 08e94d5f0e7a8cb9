"""The worker's side of the Python runner: it calls the user's functions, and times them."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from autotune.devices.protocol import Sensors, Work
from autotune.runners.bench.bench import Bench, Checked
from autotune.runners.bench.skipping import ScaledLaunch
from autotune.runners.bench.verification import POISON, Observation, damage_to
from autotune.runners.protocol import Sample, Setup
from autotune.runners.python.allocations import guarded_allocations
from autotune.runners.python.arrays import Array, Guarded, bytes_of, is_on_gpu
from autotune.runners.python.devices import is_interpreted, open_device, select_device
from autotune.runners.python.operands import (
    Copy,
    Operands,
    Values,
    arrays_in,
    results_in,
    with_forward_strides,
)
from autotune.runners.python.options import Options
from autotune.runners.python.program import Program, failure_of
from autotune.space.model import Timing, VariantSpec

_MOST_LAUNCHES = 8


class OverrunError(Exception):
    """A variant wrote so far out of bounds that nothing in the worker's memory can be trusted."""


@dataclass
class _Graph:
    replay: Work
    # The memory that each replay leaves the last launch's results in.
    results: list[Array]
    is_uploaded: bool = False


class PythonBench(Bench):
    def __init__(
        self, path: Path, options: Options, trusted: VariantSpec | None, device: str | None, timing: Timing
    ) -> None:
        super().__init__()
        self._options, self._timing = options, timing
        # A module may note the current GPU when it is imported.
        select_device(device)
        self._program = Program(path, options, trusted)
        self._device = open_device(device)
        self.host_clock = not self._device.is_gpu
        self._problem: Mapping[str, Any] | None = None
        self._graphs: dict[str, _Graph] = {}

    def describe(self, variants: Sequence[VariantSpec]) -> tuple[Setup, str, bool]:
        """Return the setup, the digest of the code, and whether the variants may need Triton's compiler."""
        for variant in variants:
            self._program.variant(variant.name, variant.params)
        return self._device.setup(), self._program.digest, "triton" in sys.modules and not is_interpreted()

    def sensors(self) -> Sensors:
        return self._device.sensors()

    def load_dry_run(self, problem: Mapping[str, Any]) -> None:
        with self._failing():
            arguments = with_forward_strides(self._program.arguments(problem, self._device.name, 0))
            self._dry_arguments = [Copy(arguments, Values(arrays_in(arguments, self._device.name))).arguments]

    def dry_run(self, variants: Sequence[VariantSpec]) -> list[dict[str, bytes] | None]:
        """Return what Triton has yet to compile for each variant, or None if it launches no Triton kernel."""
        from autotune.runners.python.triton.dry_run import dry_run

        call = self._dry_arguments.pop().passed_to
        found = dry_run([partial(call, self._program.variant(each.name, each.params)) for each in variants])
        self._device.synchronize()
        return found

    def load(self, problem: Mapping[str, Any], uncapturable: frozenset[str]) -> None:
        self._functions: dict[str, Callable[..., Any]] = {}
        self._graphs, self._uncapturable = {}, uncapturable
        self._results: list[Array] = []
        self._allocated: Sequence[Guarded] = ()
        if problem != self._problem:
            # The last problem's memory is released first.
            self._problem = None
            for name in ("_operands", "_copy", "_values"):
                vars(self).pop(name, None)
            with self._failing():
                self._operands = Operands(self._program, problem, self._device.name, self._options.scratch)
            self._problem, given = problem, self._options.tolerance
            self.tolerance = self._operands.tolerance if given is None else given

    def admit(self, name: str, params: Mapping[str, Any]) -> None:
        self._functions[name] = self._program.variant(name, params)

    def launch(self, name: str, *, other: bool, fill: int | None) -> float:
        operands, returned = self._operands, []
        self._copy, self._values = operands.copies[0], operands.other if other else operands.usual
        self._is_poisoned, self._results = fill == POISON, []

        def work() -> None:
            with guarded_allocations(POISON) as self._allocated:
                returned.append(self._copy.arguments.passed_to(self._functions[name]))

        with self._failing(name):
            operands.reset(self._copy, self._values, fill)
            time_us = self._device.time_us(work)
        self._results = results_in(returned)
        return time_us

    def scaled_launch(self, name: str) -> ScaledLaunch | None:
        operands, copy = self._operands, self._operands.copies[0]

        def work() -> None:
            # A function may refuse values that `arguments` never gives, such as weights that do not sum to 1.
            with suppress(Exception):
                copy.arguments.passed_to(self._functions[name])

        def launch(other: bool, scale: float) -> float:
            with self._failing(name):
                operands.put_scaled(copy, operands.other if other else operands.usual, scale)
                return self._device.time_us(work)

        return None if is_interpreted() else launch

    def observe(self, name: str) -> Observation:
        with self._failing(name):
            seen = self._operands.observe(self._copy, self._values, self._results, strict=self._is_poisoned)
            broken = [each.broken_guards() for each in self._allocated]
        damage = {text: 0 for each in broken for text in damage_to("an array that it allocated", **each)}
        faults = (*seen.damage, *damage)
        if faults and any(each.is_breached() for each in (*self._copy.blocks.values(), *self._allocated)):
            raise OverrunError("; ".join(faults))
        return Observation(seen.errors, faults)

    def reject(self, name: str) -> None:
        self._functions.pop(name, None)
        self._graphs.pop(name, None)
        self._operands.repair()

    def estimate(self, first_us: float, second_us: float) -> Checked:
        copies = self._device.spare_bytes // max(self._operands.size_bytes, 1)
        return Checked(min(first_us, second_us), max(1, min(copies, _MOST_LAUNCHES)))

    def arm(self, launches: int) -> None:
        """Capture a graph for each variant. If one capture fails, all are timed with plain launches."""
        with self._failing():
            self._operands.add_copies(launches, cold=self._timing.weights == "cold")
        self._launches, self._graphs = launches, {}
        wanted = self._device.is_gpu and self._timing.launch == "graph"
        self._uses_graphs, held_bytes = wanted and not self._uncapturable & self._functions.keys(), 0
        for name in self._functions if self._uses_graphs else ():
            if not (graph := self._capture(name)):
                self._uses_graphs, self._graphs = False, {}
                break
            # A graph holds its results' memory. Those that there is no room for are captured for each sample.
            held_bytes += sum(each.nbytes for each in graph.results)
            if held_bytes <= self._device.spare_bytes:
                self._graphs[name] = graph
        self._flags = ("capture_failed",) if wanted and not self._uses_graphs else ()

    def prime(self, name: str) -> None:
        self._copy, self._values = self._operands.copies[self._launches - 1], self._operands.usual
        self._is_poisoned, self._results, self._allocated = False, [], []

    def time(self, name: str) -> Sample:
        graph = self._graphs.get(name) or (self._capture(name) if self._uses_graphs else None)
        returned: list[Any] = []

        def launches() -> None:
            returned[:] = [self._repeat(name)]

        def prepare() -> None:
            self._reset_copies(graph)
            if self._timing.weights == "cold":
                self._device.evict()
            else:
                work()
                self._reset_copies(graph)

        work = graph.replay if graph else launches
        with self._failing(name):
            if graph and not graph.is_uploaded:
                self._reset_copies(graph)
                graph.replay()
                graph.is_uploaded = True
            time_us, host_time = self._device.sample_us(prepare, work)
        self._results = graph.results if graph else results_in(returned)
        return Sample(time_us / self._launches, self._flags + ("host_time",) * host_time)

    def _repeat(self, name: str) -> Any:
        function, (*earlier, last) = self._functions[name], self._operands.copies[: self._launches]
        for copy in earlier:
            copy.arguments.passed_to(function)
        return last.arguments.passed_to(function)

    def _capture(self, name: str) -> _Graph | None:
        captured = self._device.capture(partial(self._repeat, name))
        return captured and _Graph(captured[0], results_in(captured[1]))

    def _reset_copies(self, graph: _Graph | None) -> None:
        """Restore what launches update, and poison the results that are checked after the sample."""
        for copy in self._operands.copies[: self._launches]:
            self._operands.reset(copy, self._values, POISON if copy is self._copy else None)
        for result in graph.results if graph else ():
            is_argument = any(block.contains(result) for block in self._copy.blocks.values())
            if is_on_gpu(result) and result.numel() and not is_argument:
                bytes_of(result)[:] = POISON

    @contextmanager
    def _failing(self, name: str | None = None) -> Iterator[None]:
        """Turn an exception into the failure of a variant, or a lack of memory into that of the problem."""
        try:
            yield
        except Exception as error:
            # A fault on the GPU shows as an exception in whatever comes next.
            self._device.synchronize()
            if name is None and type(error).__name__ != "OutOfMemoryError":
                raise
            if name is not None:
                self.reject(name)
            raise failure_of(error) from None
