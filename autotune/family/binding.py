"""Bind a plan to the addresses of its memory, which gives work that a device can run."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from autotune.devices.protocol import Device, Product, Source, Work
from autotune.family.cache import CachingCompiler
from autotune.family.interface import Gemm, Kernel, Launch, Plan
from autotune.family.sources import Sources


class Binder:
    """Loads each kernel when it is first needed, compiling it if the cache lacks it."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._binaries = CachingCompiler(device.info.target)
        self.compiler = self._binaries.compiler
        self._sources = Sources()
        self._functions: dict[tuple[Source, str], Any] = {}

    def bind(self, plan: Plan, addresses: Mapping[str, int]) -> Work:
        steps = [self.bind_step(step, addresses) for step in plan.steps]

        def work() -> None:
            for step in steps:
                step()

        return work

    def bind_step(self, step: Launch | Gemm, addresses: Mapping[str, int]) -> Work:
        if isinstance(step, Gemm):
            a, b, c = (addresses[name] for name in (step.a, step.b, step.c))
            product = Product(**{each.name: getattr(step, each.name) for each in fields(Product)})
            return self._device.gemm(a, b, c, product)
        arguments = [_argument(each, addresses) for each in step.arguments]
        grid, block = ((*sizes, 1, 1)[:3] for sizes in (step.grid, step.block))
        return self._device.launcher(
            self._function(step.kernel), arguments, grid, block, step.shared_bytes, step.overlap
        )

    def _function(self, kernel: Kernel) -> Any:
        source = self._sources(kernel)
        if (source, kernel.entry) not in self._functions:
            binary = self._binaries.compile(source)
            self._functions[source, kernel.entry] = self._device.load(binary, kernel.entry)
        return self._functions[source, kernel.entry]


def _argument(given: Any, addresses: Mapping[str, int]) -> np.generic:
    if isinstance(given, str):
        return np.uint64(addresses[given])
    if isinstance(given, np.generic):
        return given
    return np.int32(given) if isinstance(given, int) else np.float32(given)
