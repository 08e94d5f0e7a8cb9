"""The worker's side of the ggml runner: it owns one variant's build, and checks and times it."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from autotune.results.model import Status
from autotune.runners.bench.bench import Bench, Checked
from autotune.runners.bench.verification import GUARD_BYTES
from autotune.runners.ggml.api import Api
from autotune.runners.ggml.backend import Backend, Identity
from autotune.runners.ggml.blocks import Blocks
from autotune.runners.ggml.files import BuildFiles
from autotune.runners.ggml.harness import Harness
from autotune.runners.ggml.memory import Context, Memory
from autotune.runners.ggml.operations import OPERATIONS
from autotune.runners.ggml.tensor_types import TensorType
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
    tolerance: float
    cold: bool
    force: bool


class GgmlBench(Bench):
    host_clock = True

    def __init__(self, files: BuildFiles, types: Mapping[str, TensorType], settings: Settings) -> None:
        # NumPy's threads would compete with ggml's. The build's BLAS is not loaded yet, and is not affected.
        threadpool_limits(1)
        self._api, self._types, self._settings = Api(files), dict(types), settings
        self._backend = Backend(self._api, settings.device, settings.threads)
        self._memory = Memory(self._api, self._types, self._backend.buffer_type)
        self._harness = Harness(self._api, self._types, self._backend, self._memory)
        self._context = Context(self._api, self._types)
        self._blocks: dict[str, Blocks] = {}

    def identity(self) -> Identity:
        return self._backend.identity

    def load(self, tensor_type: TensorType, sizes: Mapping[str, int]) -> None:
        """Make the problem's operands and reference, on the host alone."""
        if tensor_type.name not in self._blocks:
            self._types[tensor_type.name.lower()] = tensor_type
            self._blocks[tensor_type.name] = Blocks(self._api, tensor_type)
        self._case = OPERATIONS[self._settings.operation].case(self._blocks[tensor_type.name], **sizes)

    def check(self, name: str, params: Mapping[str, Any]) -> Checked:
        self._measure_tensors()
        graph = self._lay_out(nodes=1, copies=1)
        self._harness.poison(self._places["output"], self._output_bytes + GUARD_BYTES)
        self._backend.time_us(graph)
        if fault := self._harness.fault(
            self._case, self._places, self._output_bytes, self._settings.tolerance
        ):
            raise CellError(Status.WRONG, fault)
        # The first run loaded kernels. Running the same graph again would time its capture.
        time_us = self._backend.time_us(self._graph(nodes=1, copies=1))
        self._await_idle_threads()
        room_bytes = min(_MOST_COPIES_BYTES, self._memory.largest_buffer_bytes)
        room_bytes = min(room_bytes, self._backend.identity.memory_bytes // 16)
        fitting = max(1, room_bytes // sum(self._strides))
        return Checked(time_us, _MOST_NODES if fitting >= self._cold_copies() else min(_MOST_NODES, fitting))

    def arm(self, launches: int) -> None:
        self._nodes, self._timed = launches, self._lay_out(launches, min(launches, self._cold_copies()))
        # CUDA and HIP capture a graph the second time they see it.
        for _ in range(1 if self._backend.identity.on_host else 2):
            self._backend.time_us(self._timed)
        self._await_idle_threads()

    def sample(self, name: str) -> Sample:
        sample = super().sample(name)
        self._await_idle_threads()
        return sample

    def prime_cache(self, name: str) -> None:
        if self._settings.cold:
            self._harness.evict()
        else:
            self._backend.time_us(self._timed)

    def time(self, name: str) -> Sample:
        return Sample(self._backend.time_us(self._timed) / self._nodes)

    def _measure_tensors(self) -> None:
        """Ask the backend whether it takes the problem, and how much room each tensor needs."""
        case, context = self._case, self._context
        context.reset()
        tensors = [context.tensor(each.type, each.shape) for each in (*case.weights, *case.inputs)]
        output = case.node(context, *tensors)
        if not self._settings.force and not self._api.backend_supports_op(self._backend.handle, output):
            raise CellError(Status.UNSUPPORTED, f"{self._backend.identity.name} declines the operation")
        self._footprints = [self._memory.footprint_bytes(each) for each in tensors]
        self._strides = self._footprints[: len(case.weights)]
        self._output_bytes = self._memory.footprint_bytes(output)

    def _cold_copies(self) -> int:
        """Return enough copies that twice the last-level cache passes before a copy comes round again."""
        read_bytes = sum(self._strides) * self._case.share_read
        return math.ceil(2 * self._backend.identity.llc_bytes / read_bytes) + 1 if self._settings.cold else 1

    def _lay_out(self, nodes: int, copies: int) -> int:
        """Put the operands on the device, and return a graph over them."""
        case, memory = self._case, self._memory
        operands = (*case.weights, *case.inputs)
        counts = [copies] * len(case.weights) + [1] * len(case.inputs)
        sizes = {str(slot): count * self._footprints[slot] for slot, count in enumerate(counts)}
        self._places = memory.reserve(
            sizes
            | {"output": self._output_bytes + GUARD_BYTES, "reference": self._output_bytes}
            | dict.fromkeys(("squares", "fourths"), 4 * case.rows + GUARD_BYTES)
        )
        for slot in range(len(case.weights)):
            self._api.backend_buffer_set_usage(self._places[str(slot)].buffer, _USAGE_WEIGHTS)
        # Placing a tensor clears its padding, which must happen before the first copy is repeated.
        self._context.reset()
        graph = self._graph(nodes, copies)
        for slot, operand in enumerate(operands):
            place = self._places[str(slot)]
            memory.write(place, operand.head, self._types[operand.type.lower()].size_bytes(operand.values))
            memory.repeat(place, self._footprints[slot], sizes[str(slot)])
        return graph

    def _graph(self, nodes: int, copies: int) -> int:
        """Return a graph whose nodes share no tensor, so that none can reuse converted activations."""
        case, context, outputs = self._case, self._context, []
        for node in range(nodes):
            offsets = [node % copies * stride for stride in self._strides] + [0] * len(case.inputs)
            tensors = [
                context.tensor(each.type, each.shape, self._places[str(slot)].after(offsets[slot]))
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
