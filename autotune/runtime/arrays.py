"""Calls on NumPy arrays, and on the arrays of any library that supports DLPack."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import array_api_compat
import numpy as np

from autotune.devices.dlpack import Borrowed, as_numpy, borrow, plugin_for_type
from autotune.errors import AutotuneError
from autotune.family import Array
from autotune.family.binding import BoundPlan
from autotune.runtime.planning import Call
from autotune.runtime.session import ALIGNMENT_BYTES, CACHED_PLANS, DeviceSession


class ArrayCalls:
    """Uses arrays on the device where they are, and copies host arrays to and from a GPU at each call."""

    def __init__(self, session: DeviceSession, waits: bool) -> None:
        self._session, self._device, self._waits = session, session.device, waits
        self._on_gpu = session.device.info.target.is_gpu
        self._bound = lru_cache(CACHED_PLANS)(self._bind)

    def __call__(
        self, inputs: Sequence[Any], outputs: Sequence[Any], variant: str | None, axes: Mapping[str, Any]
    ) -> Sequence[Any]:
        session, device = self._session, self._device
        names = session.planner.names(len(inputs), len(outputs))
        device.stream = session.stream
        with device.current():
            views = list(map(self._view, names, (*inputs, *outputs)))
            call, plan = self._bound(variant, tuple(axes.items()), *[(v.shape, v.dtype) for v in views])
            if not outputs:
                outputs = [_empty(call.arrays[name], inputs, views) for name in session.planner.outputs]
                views += map(self._view, session.planner.outputs, outputs)
            if not plan.steps:
                return outputs
            addresses = list(map(self._address, call.arrays, call.arrays.values(), views))
            plan.run(addresses, session.block("scratch", plan.scratch_bytes))
            for view, address in zip(views[len(inputs) :], addresses[len(inputs) :], strict=True):
                if isinstance(view, np.ndarray) and (self._on_gpu or address != view.ctypes.data):
                    device.download(view, address)
            if self._waits:
                device.synchronize()
        return outputs

    def _bind(self, variant: str | None, axes: Any, *types: Any) -> tuple[Call, BoundPlan]:
        return self._session.bind([(shape, str(dtype)) for shape, dtype in types], variant, dict(axes))

    def _view(self, name: str, given: Any) -> Any:
        """Return a NumPy array for an array on the host, and a `Borrowed` for one on the GPU."""
        if isinstance(given, np.ndarray):
            return given
        if not hasattr(given, "__dlpack__"):
            raise AutotuneError("Pass NumPy arrays, or arrays that support DLPack.")
        try:
            dlpack_type, index = given.__dlpack_device__()
        except ValueError as error:
            raise AutotuneError(f"{name} cannot be shared through DLPack: {error}") from error
        plugin = plugin_for_type(dlpack_type)
        if plugin and not plugin.is_gpu:
            return as_numpy(borrow(given, name, None))
        place = f"{plugin.name if plugin else 'another device'}:{index}"
        if place != (wanted := f"{self._device.info.target.kind}:{self._session.index}"):
            raise AutotuneError(f"{name} is on {place}, not on {wanted}.")
        return borrow(given, name, self._device.stream)

    def _address(self, name: str, array: Array, view: Any) -> int:
        """Return the array's address on the device, after copying it there if that is needed."""
        on_device = isinstance(view, Borrowed)
        contiguous = view.strides is None if on_device else view.flags.c_contiguous
        if array.is_written and not (contiguous and (view if on_device else view.flags).writeable):
            raise AutotuneError(f"{name} must be contiguous, row-major and writeable.")
        if on_device:
            if not contiguous:
                raise AutotuneError(f"{name} must be contiguous and row-major.")
            if view.address % ALIGNMENT_BYTES:
                raise AutotuneError(f"{name} must start at a multiple of {ALIGNMENT_BYTES} bytes. Copy it.")
            return view.address
        if not self._on_gpu and contiguous and (address := view.ctypes.data) % ALIGNMENT_BYTES == 0:
            return address
        address = self._session.block(f"array {name}", array.size_bytes)
        if array.is_read:
            self._device.upload(address, np.ascontiguousarray(view))
        return address


def _empty(array: Array, inputs: Sequence[Any], views: Sequence[Any]) -> Any:
    """Return an output of the same library as the first input on a GPU, or else a NumPy array."""
    on_gpu = [(given, view) for given, view in zip(inputs, views, strict=True) if isinstance(view, Borrowed)]
    if not on_gpu:
        return np.empty(array.shape, array.dtype)
    library, device = array_api_compat.array_namespace(on_gpu[0][0]), array_api_compat.device(on_gpu[0][0])
    # CuPy has no names for the types of ml_dtypes, and takes NumPy's objects.
    return library.empty(
        array.shape, dtype=getattr(library, array.dtype, np.dtype(array.dtype)), device=device
    )
