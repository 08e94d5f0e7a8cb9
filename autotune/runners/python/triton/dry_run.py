"""Calling a function with Triton's launches left out, to find the kernels that it would compile."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from unittest.mock import patch

from triton.runtime import Autotuner, JITFunction, driver

from autotune.runners.python.allocations import guarded_allocations
from autotune.runners.python.triton.pickling import dumps

# The pickled arguments of `triton.compile`, by a key that is the same for the same compilation.
_REQUESTS: dict[str, bytes] = {}


class _NotCompiledError(Exception):
    """Ends a launch at the point where it would compile."""


def dry_run(calls: Sequence[Callable[[], Any]]) -> list[dict[str, bytes] | None]:
    """Return each call's compilations by key, or None for a call that ends without reaching a kernel.

    This is only a forecast. Whatever it misses is compiled by the launch that needs it.
    """
    found: list[dict[str, bytes] | None] = []
    requests: dict[str, bytes] = {}
    launch = JITFunction.run

    def note(source: Any, target: Any, options: Any, **_: Any) -> None:
        key = f"{source.hash()} {target} {options}"
        if key not in _REQUESTS:
            _REQUESTS[key] = dumps((source, target, options))
        requests[key] = _REQUESTS[key]
        raise _NotCompiledError

    def skip(kernel: Any, *arguments: Any, warmup: bool, **keywords: Any) -> None:
        found[-1] = requests
        # The first use of a device sets the kernel's `compile`.
        kernel.device_caches[driver.active.get_current_device()]
        compile_kernel, kernel.compile = kernel.compile, note
        try:
            with suppress(_NotCompiledError):
                launch(kernel, *arguments, warmup=True, **keywords)
        finally:
            kernel.compile = compile_kernel

    with (
        patch.object(JITFunction, "run", skip),
        # An autotuner would time the skipped launches, and keep the winner.
        patch.object(Autotuner, "run", lambda *_, **__: None),
        # What a skipped kernel would have written may be used as an index next, and zero is a valid one.
        guarded_allocations(0) as allocated,
    ):
        for call in calls:
            found.append(None)
            requests = {}
            try:
                call()
            except Exception:
                found[-1] = requests
            allocated.clear()
    return found
