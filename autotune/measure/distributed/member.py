"""The coordinator's end of one card's line."""

import logging
import pickle
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from autotune.measure import contention as quiet
from autotune.measure.distributed.seats import Line


class LostError(Exception):
    """The worker died or left. The message says how."""


class Member:
    """`said` has the messages that the fleet's members have passed on, since most would come from each."""

    def __init__(self, seat: str, host: str, slot: int, line: Line, said: set[str]) -> None:
        self.seat, self.host, self.slot = seat, host, slot
        self.card = ""
        # Whether another process was using its card at the last look.
        self.shared = False
        # A lost member's seat may be taken again, and an unfit one's may not.
        self.lost = self.unfit = False
        self._line, self._said, self._thread = line, said, ThreadPoolExecutor(1)

    def start(self, method: str, *arguments: Any) -> "Future[Any]":
        """Calls run in the order in which they were started."""
        return self._thread.submit(self.call, method, *arguments)

    def call(self, method: str, *arguments: Any) -> Any:
        """Of the seat's `Service`."""
        reply = self._line(pickle.dumps((method, arguments, time.monotonic())), method == "open")
        if isinstance(reply, str):
            raise LostError(reply)
        error, result, records = pickle.loads(reply)
        for name, level, message in records:
            if name == quiet.__name__ or message not in self._said:
                self._said.add(message)
                logging.getLogger(name).log(level, "%s: %s", self.seat, message)
        if error:
            raise error
        return result

    def close(self) -> None:
        self._line.close()
