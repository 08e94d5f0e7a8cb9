"""The state behind the stand-in's functions: cards, memory, handles and streams."""

import json
import os
from dataclasses import dataclass, field
from itertools import count

from tests.twin.fenced import fenced


class Refusal(Exception):
    """A status that the real library also gives to a correct program."""


class MisuseError(Exception):
    """The caller broke a rule of the API. The real library might crash, or silently do the wrong thing."""


def need(condition, rule):
    if not condition:
        raise MisuseError(rule)


@dataclass
class Stream:
    """Nothing runs until somebody waits, so that a missing wait gives stale data."""

    device: int
    queue: list = field(default_factory=list)
    captured: list | None = None
    capture_broken: bool = False

    def enqueue(self, work):
        (self.queue if self.captured is None else self.captured).append(work)

    def drain(self):
        need(self.captured is None, "a stream was waited for during its capture")
        while self.queue:
            self.queue.pop(0)()


class Machine:
    def __init__(self):
        self.settings = json.loads(os.environ["STAND_IN"])
        self.archs = self.settings["archs"]
        self.device = 0
        # Made up from the launches, and so never a measurement.
        self.clock_ms = 0.0
        self.last_error = 0
        self.blocks = {}
        self.handles = {}
        self._null_streams = [Stream(device) for device in range(len(self.archs))]
        self._numbers = count(0x1000, 0x10)

    def record(self, kind, text):
        with open(self.settings["journal"], "a") as journal:  # noqa: PTH123
            journal.write(json.dumps([kind, text]) + "\n")

    def create(self, kind, thing):
        self.handles[number := next(self._numbers)] = kind, thing, self.device
        return number

    def get(self, kind, handle):
        if (kind, handle) == ("stream", 0):
            return self._null_streams[self.device]
        need(self.handles.get(handle, [None])[0] == kind, f"{handle:#x} is not a live {kind}")
        need(self.handles[handle][2] == self.device, f"a {kind} was used on another device than its own")
        return self.handles[handle][1]

    def destroy(self, kind, handle):
        self.get(kind, handle)
        return self.handles.pop(handle)[1]

    def streams(self):
        return [*self._null_streams, *(thing for kind, thing, _ in self.handles.values() if kind == "stream")]

    def allocate(self, size_bytes):
        block = fenced(size_bytes, 256)
        self.blocks[block.ctypes.data] = block, self.device
        return block.ctypes.data

    def is_device_memory(self, address):
        return any(start <= address < start + len(block) for start, (block, _) in self.blocks.items())

    def view(self, address, size_bytes):
        """Bytes of the current device, which must lie in one allocation."""
        for start, (block, device) in self.blocks.items():
            if start <= address and address + size_bytes <= start + len(block) and device == self.device:
                return block[address - start :][:size_bytes]
        raise MisuseError(f"{size_bytes} bytes at {address:#x} are not inside an allocation of this device")
