"""BLAS handles by stream. A handle owns device memory, so streams that run at once must not share one."""

from collections.abc import Callable
from typing import Any

from autotune.devices.hip import bindings


class StreamHandles:
    """Creates a handle for each stream when it is first used."""

    def __init__(self, create: Callable[[], Any]) -> None:
        self._create = create
        self.by_stream: dict[int | None, Any] = {}

    def get(self, stream: int | None) -> Any:
        if stream not in self.by_stream:
            # Creating a handle allocates memory, which a graph capture forbids, so a capture borrows one.
            if self.by_stream and bindings.call(bindings.load("hip").hipStreamIsCapturing, stream).value:
                return next(iter(self.by_stream.values()))
            self.by_stream[stream] = self._create()
        return self.by_stream[stream]
