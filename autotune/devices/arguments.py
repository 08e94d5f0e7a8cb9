"""Kernel arguments in the form that cuLaunchKernel and hipModuleLaunchKernel take."""

from collections.abc import Sequence

import numpy as np


class PackedArguments:
    """`address` is an array of pointers, one to each value. It is valid while this object lives."""

    def __init__(self, arguments: Sequence[np.generic]) -> None:
        self._values = np.frombuffer(
            b"".join(each.tobytes().ljust(8, b"\0") for each in arguments), np.uint64
        )
        first = self._values.ctypes.data
        self._pointers = np.arange(first, first + 8 * len(arguments), 8, dtype=np.uint64)
        self.address: int = self._pointers.ctypes.data
