"""The worker's side of the ggml runner: it owns one variant's build, and checks and times it."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from autotune.results.model import Status
from autotune.runners.bench.bench import Bench, Checked
from autotune.runners.bench.verification import Observation
from autotune.runners.ggml.api import Api
from autotune.runners.ggml.backend import Backend, Identity
from autotune.runners.ggml.blocks import Blocks
from autotune.runners.ggml.case import Case
from autotune.runners.ggml.files import BuildFiles
from autotune.runners.ggml.harness import GUARD_BYTES, INPUT_GUARD, OUTPUT_GUARD, Harness
from autotune.runners.ggml.memory import Context, Memory
from autotune.runners.ggml.operations import OPERATIONS
from autotune.runners.ggml.tensor_types import TensorType
from autotune.runners.ggml.tolerance import default_tolerance
from autotune.runners.protocol import CellError, Sample

_MOST_NODES = 64
_MOST_COPIES_BYTES = 2 << 30
_USAGE_WEIGHTS = 1
_IDLE_POLL_S = 0.001
_IDLE_LIMIT_S = 0.5


@dataclass(frozen=True)
class Settings:
    operation: str
    device: str | None
    threads: int
    tolerance: float | None
    cold: bool
    force: bool


class GgmlBench(Bench):
    host_clock, shares_operands = True, False

    def __init__(self, files: BuildFiles, types: Mapping[str, TensorType], settings: Settings) -> None:
        super().__init__()
        # NumPy's threads would compete with ggml's. The build's BLAS is not loaded yet, and is not affected.
        threadpool_limits(1)
        self._api, self._types, self._settings = Api(files), dict(types), settings
        self._backend = Backend(self._api, settings.device, settings.threads)
        self._memory = Memory(self._api, self._types, self._backend.buffer_type)
        self._harness = Harness(self._api, self._types, self._backend, self._memory)
        self._context = Context(self._api, self._types)
        self._blocks: dict[str, tuple[Blocks, Blocks]] = {}
        # The graph of a sample and that of a single launch, while the operands are laid out for it.
        self._timed: int | None = None
        self._single: int | None = None

    def identity(self) -> Identity:
        return self._backend.identity

    def load(self, tensor_type: TensorType, sizes: Mapping[str, int]) -> None:
        """Make the problem's operands and reference, on the host alone."""
        if tensor_type.name not in self._blocks:
            self._types[tensor_type.name.lower()] = tensor_type
            blocks = Blocks(self._api, tensor_type)
            self._blocks[tensor_type.name] = blocks, blocks.reseeded()
        make = OPERATIONS[self._settings.operation].case
        self._usual, self._other = (make(each, **sizes) for each in self._blocks[tensor_type.name])
        identity = self._backend.identity
        self.tolerance = self._settings.tolerance or default_tolerance(
            identity.arch, identity.on_host, tensor_type.name, self._usual.terms
        )

    def admit(self, name: str, params: Mapping[str, Any]) -> None:
        """Ask the backend whether it takes the problem, and how much room each tensor needs."""
        case, context = self._usual, self._context
        context.reset()
        self._timed = self._single = None
        tensors = [context.tensor(each.type, each.shape) for each in (*case.weights, *case.inputs)]
        output = case.node(context, *tensors)
        if not self._settings.force and not self._api.backend_supports_op(self._backend.handle, output):
            raise CellError(Status.UNSUPPORTED, f"{self._backend.identity.name} declines the operation")
        self._footprints = [self._memory.footprint_bytes(each) for each in tensors]
        self._strides = self._footprints[: len(case.weights)]
        self._output_bytes = self._memory.size_bytes(output)

    def launch(self, name: str, *, other: bool, fill: int | None) -> float:
        case = self._other if other else self._usual
        if self._single is None or case is not self._case:
            self._single = self._lay_out(case, nodes=1, copies=1)
        if fill is not None:
            self._harness.fill(self._places["output"], fill, self._output_bytes)
        return self._backend.time_us(self._single)

    def observe(self, name: str) -> Observation:
        harness, places = self._harness, self._places
        damage = harness.output_damage(places["output"], self._output_bytes)
        for source, size_bytes in self._sources.items():
            damage += harness.input_damage(
                source, places[source], places[f"{source} backup"], size_bytes, places["squares"]
            )
        errors = harness.errors(self._case, places)
        self._await_idle_threads()
        return Observation({"the output": errors}, damage)

    def reject(self, name: str) -> None:
        self._timed = self._single = None

    def estimate(self, first_us: float, second_us: float) -> Checked:
        """Return the second time, since the first launch also loaded kernels."""
        room_bytes = min(_MOST_COPIES_BYTES, self._memory.largest_buffer_bytes - 2 * GUARD_BYTES)
        room_bytes = min(room_bytes, self._backend.identity.memory_bytes // 16)
        fitting = max(1, room_bytes // sum(self._strides))
        return Checked(
            second_us, _MOST_NODES if fitting >= self._cold_copies() else min(_MOST_NODES, fitting)
        )

    def arm(self, launches: int) -> None:
        self._nodes = launches
        self._timed = self._lay_out(self._usual, launches, min(launches, self._cold_copies()))
        # CUDA and HIP capture a graph the second time they see it.
        for _ in range(1 if self._backend.identity.on_host else 2):
            self._backend.time_us(self._timed)
        self._await_idle_threads()

    def holds_sample(self) -> bool:
        return self._timed is not None

    def sample(self, name: str) -> Sample:
        sample = super().sample(name)
        self._await_idle_threads()
        return sample

    def prime(self, name: str) -> None:
        if not self.holds_sample():
            self.arm(self._nodes)
        if self._settings.cold:
            self._harness.evict()
        else:
            self.time(name)

    def time(self, name: str) -> Sample:
        assert self._timed
        return Sample(self._backend.time_us(self._timed) / self._nodes)

    def _cold_copies(self) -> int:
        """Return enough copies that twice the last-level cache passes before a copy comes round again."""
        read_bytes = sum(self._strides) * self._usual.share_read
        return math.ceil(2 * self._backend.identity.llc_bytes / read_bytes) + 1 if self._settings.cold else 1

    def _lay_out(self, case: Case, nodes: int, copies: int) -> int:
        """Put the operands on the device with guard zones and a backup, and return a graph over them."""
        self._case, self._timed, self._single, memory = case, None, None, self._memory
        counts = [copies] * len(case.weights) + [1] * len(case.inputs)
        self._sources = {f"src{slot}": count * self._footprints[slot] for slot, count in enumerate(counts)}
        sizes = self._sources | {f"{name} backup": size for name, size in self._sources.items()}
        sizes |= dict.fromkeys(("output", "reference"), self._output_bytes)
        sizes |= dict.fromkeys(("squares", "fourths"), 4 * case.rows)
        buffers = memory.reserve({name: size + 2 * GUARD_BYTES for name, size in sizes.items()})
        self._places = {name: place.after(GUARD_BYTES) for name, place in buffers.items()}
        for slot in range(len(case.weights)):
            self._api.backend_buffer_set_usage(buffers[f"src{slot}"].buffer, _USAGE_WEIGHTS)
        # Placing a tensor clears its padding, which must happen before the first copy is repeated.
        self._context.reset()
        graph = self._graph(nodes, copies)
        for slot, operand in enumerate((*case.weights, *case.inputs)):
            place, size_bytes = self._places[name := f"src{slot}"], self._sources[name]
            memory.write(place, operand.head, self._types[operand.type.lower()].size_bytes(operand.values))
            memory.repeat(place, self._footprints[slot], size_bytes)
            self._harness.guard(place, size_bytes, INPUT_GUARD)
            memory.copy(buffers[f"{name} backup"], buffers[name], size_bytes + 2 * GUARD_BYTES)
        self._harness.guard(self._places["output"], self._output_bytes, OUTPUT_GUARD)
        return graph

    def _graph(self, nodes: int, copies: int) -> int:
        """Return a graph whose nodes share no tensor, so that none can reuse converted activations."""
        case, context, outputs = self._case, self._context, []
        for node in range(nodes):
            offsets = [node % copies * stride for stride in self._strides] + [0] * len(case.inputs)
            tensors = [
                context.tensor(each.type, each.shape, self._places[f"src{slot}"].after(offsets[slot]))
                for slot, each in enumerate((*case.weights, *case.inputs))
            ]
            outputs.append(context.put(case.node(context, *tensors), self._places["output"]))
        return context.graph(outputs)

    def _await_idle_threads(self) -> None:
        """Wait until idle threads stop spinning, or they would take cores from the variant timed next."""
        give_up = time.monotonic() + _IDLE_LIMIT_S
        while self._backend.identity.on_host and self._settings.threads > 1 and time.monotonic() < give_up:
            used_s = time.process_time()
            time.sleep(_IDLE_POLL_S)
            if time.process_time() - used_s < _IDLE_POLL_S / 4:
                return
