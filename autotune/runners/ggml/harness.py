"""Filling, comparing and evicting device memory with ggml's own operations, so that little travels."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from autotune.runners.bench.verification import PEAK_ALLOWANCE, POISON, damage_to
from autotune.runners.ggml.api import Api
from autotune.runners.ggml.backend import Backend
from autotune.runners.ggml.case import Case
from autotune.runners.ggml.memory import Context, Memory, Place
from autotune.runners.ggml.tensor_types import TensorType

GUARD_BYTES = 64 << 10
# Finite, since some of ggml's kernels read past a tensor and multiply by zero. The two differ so that an
# overrun shows even if it copies one guard zone into another.
INPUT_GUARD, OUTPUT_GUARD = 0x11, 0x12
_FILL_BYTES = 1 << 18
_EVICTED_ROW = 4096
# CUDA's COUNT_EQUAL takes fewer values than this.
_MOST_COUNTED = 1 << 30


class Harness:
    """Checks the buffer `output`, with the buffers `reference`, `squares` and `fourths` as scratch."""

    def __init__(self, api: Api, types: Mapping[str, TensorType], backend: Backend, memory: Memory) -> None:
        self._api, self._backend, self._memory = api, backend, memory
        self._context, self._eviction_context = Context(api, types), Context(api, types)
        self._eviction: int | None = None

    def fill(self, place: Place, byte: int, size_bytes: int) -> None:
        self._memory.write(place, np.full(min(size_bytes, _FILL_BYTES), byte, np.uint8), size_bytes)

    def guard(self, place: Place, size_bytes: int, byte: int) -> None:
        """Fill the guard zones on both sides of a tensor's memory."""
        for offset in (-GUARD_BYTES, size_bytes):
            self.fill(place.after(offset), byte, GUARD_BYTES)

    def errors(self, case: Case, places: Mapping[str, Place]) -> tuple[float, float]:
        """Return the output's mean normalised square error, and an estimate of its largest."""
        squares, fourths = self._row_errors(case, places)
        period, width = case.expected.shape
        with np.errstate(all="ignore"):
            # The build has just marked its own work, so two rows are also compared here.
            for row in {0, case.rows - 1}:
                actual = self._memory.read(places["output"], width, np.float32, 4 * row * width)
                error = actual.astype(np.float64) - case.expected[row % period]
                squares[row] = np.maximum(squares[row], error @ error)
            mean, peak = (
                squares.mean() / width / case.mean_square,
                math.sqrt(fourths.max()) / case.mean_square,
            )
        # A row's norm bounds its largest error. Normal rounding errors at the tolerance add the second term.
        return float(mean), peak / math.sqrt(1 + 3 * width / PEAK_ALLOWANCE**2)

    def output_damage(self, place: Place, size_bytes: int) -> tuple[str, ...]:
        before, after = (
            bool((self._memory.read(place.after(offset), GUARD_BYTES, np.uint8) != OUTPUT_GUARD).any())
            for offset in (-GUARD_BYTES, size_bytes)
        )
        return damage_to("the output", before=before, after=after)

    def input_damage(
        self, name: str, place: Place, backup: Place, size_bytes: int, scratch: Place
    ) -> tuple[str, ...]:
        """Compare an input and its guard zones with their backup. They travel to the host only if need be."""
        both, words = (
            [each.after(-GUARD_BYTES) for each in (place, backup)],
            (size_bytes + 2 * GUARD_BYTES) // 4,
        )
        if self._count_equal(both, words, scratch) == words:
            return ()
        now, then = (self._memory.read(each, words, np.int32) for each in both)
        before, inside, after = map(
            np.any, np.split(now != then, [GUARD_BYTES // 4, words - GUARD_BYTES // 4])
        )
        return damage_to(name, before=bool(before), after=bool(after), changed=bool(inside))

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

    def _count_equal(self, both: Sequence[Place], words: int, scratch: Place) -> int | None:
        """Return how many 32-bit words are equal, or None if the backend cannot count them."""
        api, context = self._api, self._context
        if words >= _MOST_COUNTED or not api.has("count_equal"):
            return None
        context.reset()
        count = api.count_equal(context.handle, *(context.tensor("i32", (words,), each) for each in both))
        if not api.backend_supports_op(self._backend.general, count):
            return None
        self._backend.time_us(context.graph([context.put(count, scratch)]), self._backend.general)
        return int(self._memory.read(scratch, 1, np.int64)[0])

    def _row_errors(self, case: Case, places: Mapping[str, Place]) -> list[np.typing.NDArray[np.float64]]:
        """Return, for each row of the output, the sums of the errors' squares and of their fourth powers."""
        api, context, shape = self._api, self._context, (case.expected.shape[1], case.rows)
        self._memory.write(places["reference"], case.expected, 4 * math.prod(shape))
        context.reset()
        reference, output = (context.tensor("f32", shape, places[name]) for name in ("reference", "output"))
        power = context.put(api.sub(context.handle, reference, output), places["reference"])
        sums = []
        for name in ("squares", "fourths"):
            self.fill(places[name], POISON, 4 * case.rows)
            power = context.put(api.sqr(context.handle, power), places["reference"])
            sums.append(context.put(api.sum_rows(context.handle, power), places[name]))
        self._backend.time_us(context.graph(sums), self._backend.general)
        return [
            self._memory.read(places[name], case.rows, np.float32).astype(np.float64)
            for name in ("squares", "fourths")
        ]
