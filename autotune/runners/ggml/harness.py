"""Poisoning, comparing and evicting device memory with ggml's own operations, so that little travels."""

import math
from collections.abc import Mapping

import numpy as np

from autotune.runners.bench.verification import GUARD_BYTES, PEAK_ALLOWANCE, POISON, output_fault
from autotune.runners.ggml.api import Api
from autotune.runners.ggml.backend import Backend
from autotune.runners.ggml.case import Case
from autotune.runners.ggml.memory import Context, Memory, Place
from autotune.runners.ggml.tensor_types import TensorType

_POISON = np.full(1 << 18, POISON, np.uint8)
_EVICTED_ROW = 4096


class Harness:
    """Checks the buffer `output`, with the buffers `reference`, `squares` and `fourths` as scratch."""

    def __init__(self, api: Api, types: Mapping[str, TensorType], backend: Backend, memory: Memory) -> None:
        self._api, self._backend, self._memory = api, backend, memory
        self._context, self._eviction_context = Context(api, types), Context(api, types)
        self._eviction: int | None = None

    def poison(self, place: Place, size_bytes: int) -> None:
        self._memory.write(place, _POISON, size_bytes)

    def fault(self, case: Case, places: Mapping[str, Place], footprint_bytes: int, tolerance: float) -> str:
        """Return what is wrong with the output, or nothing."""
        squares, fourths = self._row_errors(case, places)
        period, width = case.expected.shape
        with np.errstate(all="ignore"):
            # The build has just marked its own work, so two rows are also compared here.
            for row in {0, case.rows - 1}:
                actual = self._memory.read(places["output"], width, np.float32, 4 * row * width)
                error = actual.astype(np.float64) - case.expected[row % period]
                squares[row] = np.maximum(squares[row], error @ error)
            scale = float(np.mean(np.square(case.expected[:, :4096]), dtype=np.float64))
            mean, peak = squares.mean() / width / scale, math.sqrt(fourths.max()) / scale
        # A row's norm bounds its largest error. Normal rounding errors at the tolerance add the second term.
        peak /= math.sqrt(1 + 3 * width / PEAK_ALLOWANCE**2)
        if fault := output_fault("the output", mean, peak, tolerance):
            return fault
        if (self._memory.read(places["output"], GUARD_BYTES, np.uint8, footprint_bytes) != POISON).any():
            return "it wrote past the end of the output"
        return ""

    def evict(self) -> None:
        """Read twice the last-level cache. That also wakes threads, and takes the card back from others."""
        if self._eviction is None:
            context, rows = (
                self._eviction_context,
                2 * self._backend.identity.llc_bytes // (4 * _EVICTED_ROW) + 1,
            )
            place = self._memory.allocate(4 * (_EVICTED_ROW + 1) * rows)
            self._api.backend_buffer_clear(place.buffer, 0)
            matrix, vector = (context.tensor("f32", (_EVICTED_ROW, each), place) for each in (rows, 1))
            product = self._api.mul_mat(context.handle, matrix, vector)
            self._eviction = context.graph([context.put(product, place.after(4 * _EVICTED_ROW * rows))])
        self._backend.time_us(self._eviction, self._backend.general)

    def _row_errors(self, case: Case, places: Mapping[str, Place]) -> list[np.typing.NDArray[np.float64]]:
        """Return, for each row of the output, the sums of the errors' squares and of their fourth powers."""
        api, context, shape = self._api, self._context, (case.expected.shape[1], case.rows)
        self._memory.write(places["reference"], case.expected, 4 * math.prod(shape))
        context.reset()
        reference, output = (context.tensor("f32", shape, places[name]) for name in ("reference", "output"))
        power = context.put(api.sub(context.handle, reference, output), places["reference"])
        sums = []
        for name in ("squares", "fourths"):
            self.poison(places[name], 4 * case.rows)
            power = context.put(api.sqr(context.handle, power), places["reference"])
            sums.append(context.put(api.sum_rows(context.handle, power), places[name]))
        self._backend.time_us(context.graph(sums), self._backend.general)
        return [
            self._memory.read(places[name], case.rows, np.float32).astype(np.float64)
            for name in ("squares", "fourths")
        ]
