"""One problem's arrays on the device: inputs, copies of the weights, and outputs that can be checked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.devices.protocol import Device
from autotune.family import Plan, Pooled, Problem
from autotune.family.loading import Family
from autotune.runners.bench.verification import GUARD_BYTES, POISON, output_fault
from autotune.runners.kernel.harness import Harness
from autotune.runners.kernel.memory import Memory


class Operands:
    def __init__(
        self,
        device: Device,
        memory: Memory,
        harness: Harness,
        family: Family,
        problem: Problem,
        cold: bool,
        most_launches: int,
    ) -> None:
        self._device, self._memory, self._harness = device, memory, harness
        self._tolerance = family.tolerance(problem)
        self._arrays = family.arrays(problem)
        inputs = family.inputs(problem)
        self._initial = {name: values for name, values in inputs.items() if self._arrays[name].is_written}
        self._expected = family.reference(problem, inputs)
        self._mean_squares = {name: _mean_square(values) for name, values in self._expected.items()}

        weights = {name: each.size_bytes for name, each in self._arrays.items() if each.role == "weights"}
        self.weight_bytes = sum(weights.values())
        self._strides = {name: -(-size // 256) * 256 for name, size in weights.items()}
        self._copies = self._copies_needed(most_launches) if cold and weights else 1
        self._addresses = {
            name: self._place(name, None if array.is_written else inputs[name])
            for name, array in self._arrays.items()
        }

    def addresses(self, plan: Plan, copy: int = 0) -> dict[str, int]:
        """Return the addresses of the plan's memory, with a copy of the weights. Copies wrap around."""
        scratch = {
            name: self._memory.block(f"scratch {name}", size + GUARD_BYTES)
            for name, size in plan.scratch.items()
        }
        offsets = {name: copy % self._copies * stride for name, stride in self._strides.items()}
        return scratch | {name: address + offsets.get(name, 0) for name, address in self._addresses.items()}

    def poison(self, plan: Plan) -> None:
        """Fill the outputs, the scratch memory and a guard after each, so that nothing stale can pass."""
        addresses = self.addresses(plan)
        for name, size_bytes in self._written(plan).items():
            self._device.fill(addresses[name], POISON, size_bytes + GUARD_BYTES)
        for name, values in self._initial.items():
            self._harness.write(name, addresses[name], values)

    def fault(self, plan: Plan) -> str:
        """Return what is wrong with the outputs, or nothing."""
        for name, expected in self._expected.items():
            errors = self._harness.errors(self._addresses[name], self._arrays[name], expected)
            mean, peak = (error / self._mean_squares[name] for error in errors)
            if fault := output_fault(name, mean, peak, self._tolerance):
                return fault
        addresses, guard = self.addresses(plan), np.empty(GUARD_BYTES, np.uint8)
        for name, size_bytes in self._written(plan).items():
            self._device.download(guard, addresses[name] + size_bytes)
            if (guard != POISON).any():
                return f"it wrote past the end of {name}"
        return ""

    def _written(self, plan: Plan) -> dict[str, int]:
        return {name: self._arrays[name].size_bytes for name in self._expected} | dict(plan.scratch)

    def _copies_needed(self, most_launches: int) -> int:
        """Return enough copies that twice the last-level cache passes before a copy comes round again."""
        cover_bytes, size_bytes = 2 * self._device.info.llc_bytes, sum(self._strides.values())
        copies = 1 if size_bytes > 2 * cover_bytes else -(-cover_bytes // size_bytes) + 1
        # A GPU's cache is evicted before each sample, so one sample's launches are all that must differ.
        return min(copies, most_launches) if self._device.info.target.is_gpu else copies

    def _place(self, name: str, values: NDArray[Any] | Pooled | None) -> int:
        size_bytes, key = self._arrays[name].size_bytes, f"array {name}"
        copies, stride = (self._copies, self._strides[name]) if name in self._strides else (1, size_bytes)
        address = self._memory.block(key, copies * stride + GUARD_BYTES)
        held: Any = self._memory.contents.get(key)
        if values is None:
            self._memory.contents.pop(key, None)
        elif not (held and held[0] is values and held[1] == copies):
            self._harness.write(name, address, values)
            done = 1
            while done < copies:
                more = min(done, copies - done)
                self._device.copy(address + done * stride, address, more * stride)
                done += more
            self._memory.contents[key] = (values, copies)
        return address


def _mean_square(values: NDArray[Any] | Pooled) -> float:
    if not isinstance(values, Pooled):
        return float(np.mean(np.square(values, dtype=np.float64)))
    height, width = values.pool.shape
    rows = np.bincount(values.rows, minlength=height)
    columns = np.ones(width) if values.columns is None else np.bincount(values.columns, minlength=width)
    squares = np.square(values.pool, dtype=np.float64)
    # A handful of outputs may all be near zero by chance, which would make a right answer look wrong.
    return float(max(rows @ squares @ columns / np.prod(values.shape), squares.mean()))
