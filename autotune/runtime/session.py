"""The state that all of a dispatcher's calls share: the open device, its kernels and its memory."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from autotune.devices.protocol import Device
from autotune.errors import AutotuneError
from autotune.family.binding import Binder, BoundPlan
from autotune.runtime.planning import ArrayType, Call, Planner

# The kernels load 16 bytes at a time.
ALIGNMENT_BYTES = 16
# How many combinations of shapes, types and axes keep their bound plans.
CACHED_PLANS = 4096


class DeviceSession:
    """Hold `lock` while using the device, since a call sets its stream and the pointers of a bound plan."""

    def __init__(self, device: Device, index: int, planner: Planner) -> None:
        self.device, self.index, self.planner = device, index, planner
        self.lock, self.closed = threading.RLock(), False
        # The stream that the device was opened with.
        self.stream = device.stream
        self._binder = Binder(device)
        self._blocks: dict[str, tuple[int, int]] = {}
        self._allocations: list[int] = []

    def bind(
        self, types: Sequence[ArrayType], variant: str | None, axes: Mapping[str, Any]
    ) -> tuple[Call, BoundPlan]:
        """Check and plan a call, and compile and load any kernel that it is the first to need."""
        call = self.planner.describe(types, axes)
        return call, BoundPlan(self._binder, self.device, self.planner.plan(call, variant), call.arrays)

    def block(self, name: str, size_bytes: int) -> int:
        """Return a block of device memory. An outgrown one is kept, since a captured graph may use it."""
        address, held_bytes = self._blocks.get(name, (0, 0))
        if held_bytes < size_bytes:
            held_bytes = max(size_bytes, 2 * held_bytes)
            self._allocations.append(address := self.device.allocate(held_bytes))
            self._blocks[name] = address, held_bytes
        return address

    def failure(self, error: Exception) -> AutotuneError:
        """Return a compiler's or a driver's error as one for the caller."""
        return AutotuneError(f"{self.planner.space.name} failed on {self.device.info.name}: {error}")

    def close(self) -> None:
        self.device.stream = self.stream
        with self.device.current():
            self.device.synchronize()
            while self._allocations:
                self.device.free(self._allocations.pop())
            self.device.close()
