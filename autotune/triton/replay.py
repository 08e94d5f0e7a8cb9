"""Recorded launches in the form of a Python space's module, which is sent to the worker."""

import pickle
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from autotune.runners.python.arrays import is_tensor, leaves, map_leaves
from autotune.runners.python.triton.pickling import KernelPickler
from autotune.triton.tensors import TensorRecord

_SMALL_TENSOR = 1024


class Launch:
    """One recorded launch. It is no dataclass, so that the runner passes it on without looking inside."""

    def __init__(self, arguments: dict[str, Any], options: bytes, allowed: frozenset[int] | None) -> None:
        # By name, with a `TensorRecord` for each tensor.
        self.arguments = arguments
        # The pickled grid, and keywords such as `enable_fp_fusion`.
        self._options = options
        # The numbers of the configurations that the kernel's `early_config_prune` leaves, if it has one.
        self.allowed = allowed
        # The number of the configuration that the recorded run used.
        self.trusted = 0
        self.count = 0

    @cached_property
    def options(self) -> dict[str, Any]:
        return pickle.loads(self._options)


class LaunchPickler(KernelPickler):
    """Leaves out the values of large tensors. A grid's function often holds some, for their shapes."""

    def reducer_override(self, value: Any) -> Any:
        if is_tensor(value) and not value.is_meta:
            small = value.numel() <= _SMALL_TENSOR
            plain = value.detach().to("cpu" if small else "meta", copy=True)
            return plain.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return super().reducer_override(value)


@dataclass
class Replay:
    """Has the `arguments`, `reference` and `run` that the Python runner calls."""

    # What `@triton.autotune` decorates, and its configurations.
    kernel: Any
    configs: list[Any]
    # Each configuration's number, by its parameters as a variant has them.
    numbers: Mapping[frozenset[tuple[str, Any]], int]
    # By the values of the axes.
    launches: Mapping[tuple[Any, ...], Launch]
    given_reference: Callable[..., Any] | None
    digest: str

    def arguments(self, device: str, **problem: Any) -> tuple[Launch, dict[str, Any]]:
        import torch
        import triton

        launch = self.launches[tuple(problem.values())]
        records = [each for _, each in leaves(launch.arguments) if isinstance(each, TensorRecord)]
        # Large tensors that several launches share are weights, and are kept while the next problem has them.
        self._weights: dict[str, Any] = {
            each.digest: vars(self).get("_weights", {}).get(each.digest)
            for each in records
            if not each.is_whole and self._uses[each.digest] > 1
            if sum(other.digest == each.digest and other is not each for other in records) == 0
        }
        made = {}
        for record in dict.fromkeys(records):
            kept = self._weights.get(record.digest)
            made[record] = record.make(device) if kept is None else kept
            if record.digest in self._weights:
                self._weights[record.digest] = made[record]
        # For kernels that make tensor descriptors on the GPU.
        triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device=device))
        return launch, map_leaves(
            lambda _, e: made[e] if isinstance(e, TensorRecord) else e, launch.arguments
        )

    def reference(self, launch: Launch, named: dict[str, Any]) -> Any:
        if self.given_reference is None:
            return self._launch(launch, named, launch.trusted)
        self.given_reference(**named)
        return None

    def run(self, launch: Launch, named: dict[str, Any], /, **parameters: Any) -> None:
        number = self.numbers[frozenset(parameters.items())]
        if launch.allowed is not None and number not in launch.allowed:
            raise NotImplementedError("the kernel's early_config_prune leaves it out")
        self._launch(launch, named, number)

    @cached_property
    def _uses(self) -> Counter[str]:
        found = (leaf for launch in self.launches.values() for _, leaf in leaves(launch.arguments))
        return Counter(each.digest for each in found if isinstance(each, TensorRecord))

    def _launch(self, launch: Launch, named: dict[str, Any], number: int) -> None:
        launch_with(self.kernel, self.configs[number], named, launch.options)


def launch_with(kernel: Any, config: Any, named: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
    keywords = {**named, **options, **config.all_kwargs()}
    if config.pre_hook is not None:
        config.pre_hook(keywords)
    return kernel.run(**keywords)
