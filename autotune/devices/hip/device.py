"""One AMD GPU through the HIP runtime."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.devices.gpu import GpuDevice, PackedArguments
from autotune.devices.hip import bindings, discovery
from autotune.devices.hip.bindings import call
from autotune.devices.hip.blas import Hipblas
from autotune.devices.hip.blaslt import Hipblaslt
from autotune.devices.hip.code_object import KernelInfo, kernels_in
from autotune.devices.hip.sensors import AmdSmi
from autotune.devices.protocol import CompileError, DeviceError, OutOfMemoryError, Product, Work


class HipDevice(GpuDevice):
    _instantiate = "GraphInstantiateWithFlags"

    def __init__(self, index: int, stream: int | None) -> None:
        hip = self._hip = bindings.load("hip")
        self._index, self.pci_bus_id = index, discovery.pci_bus_id(index)
        super().__init__(AmdSmi(self.pci_bus_id, discovery.arch_of(index)), stream is None)
        self._blas, self._capture_mode = Hipblas(), hip.hipStreamCaptureMode.hipStreamCaptureModeRelaxed
        self._blaslt = Hipblaslt(self.allocate)
        blas = self._blas.identity
        if self._blaslt.file:
            blas += f", hipBLASLt {bindings.version_in_name(self._blaslt.file.resolve()) or 'unknown'}"
        self.info = discovery.describe(index, driver=self._monitor.driver_version, blas=blas)
        with self.current():
            if stream is None:
                stream = int(call(hip.hipStreamCreateWithFlags, hip.hipStreamNonBlocking))
            self._events = [call(hip.hipEventCreate) for _ in range(2)]
        self.stream: int | None = stream
        self._stream = stream

    def _api(self, name: str, *arguments: Any) -> Any:
        return call(getattr(self._hip, f"hip{name}"), *arguments)

    @contextmanager
    def current(self) -> Iterator[None]:
        before = call(self._hip.hipGetDevice)
        call(self._hip.hipSetDevice, self._index)
        try:
            yield
        finally:
            self._hip.hipSetDevice(before)

    def allocate(self, size_bytes: int) -> int:
        try:
            return int(call(self._hip.hipMalloc, max(size_bytes, 1)))
        except OutOfMemoryError:
            self._forget_error()
            raise

    def free(self, address: int) -> None:
        call(self._hip.hipFree, address)

    def upload(self, address: int, array: NDArray[Any]) -> None:
        self._copy(address, array.ctypes.data, array.nbytes, "HostToDevice")
        self.synchronize()

    def download(self, array: NDArray[Any], address: int) -> None:
        self._copy(array.ctypes.data, address, array.nbytes, "DeviceToHost")
        self.synchronize()

    def copy(self, to: int, source: int, size_bytes: int) -> None:
        self._copy(to, source, size_bytes, "DeviceToDevice")

    def fill(self, address: int, byte: int, size_bytes: int) -> None:
        call(self._hip.hipMemsetAsync, address, byte, size_bytes, self._stream)

    def load(self, binary: bytes, entry: str) -> tuple[Any, KernelInfo]:
        kernels = kernels_in(binary)
        matching = [each for each in kernels if each.is_called(entry)]
        if len(matching) != 1:
            found = ", ".join(each.symbol for each in kernels) or "none"
            raise CompileError(f"there must be one kernel called {entry}, and the source has {found}")
        return self._function(binary, matching[0].symbol), matching[0]

    def launcher(
        self,
        function: Any,
        arguments: Sequence[np.generic],
        grid: Sequence[int],
        block: Sequence[int],
        shared_bytes: int,
        overlap: bool,
    ) -> Work:
        handle, kernel = function
        # HIP reads as many arguments as the kernel declares, whatever it was given.
        if (given := tuple(each.nbytes for each in arguments)) != kernel.argument_bytes:
            raise CompileError(
                f"{kernel.symbol} takes arguments of {list(kernel.argument_bytes)} bytes, "
                f"and its plan passes {list(given)}"
            )
        packed = PackedArguments(arguments)
        fixed = (handle, *grid, *block, shared_bytes, self._stream)
        return lambda: call(self._hip.hipModuleLaunchKernel, *fixed, packed.address, None)

    def gemm(self, a: int, b: int, c: int, product: Product) -> Work:
        library = self._blaslt if product.library == "lt" else self._blas
        return library.gemm(self._stream, a, b, c, product)

    def capture(self, work: Work) -> Work | None:
        if launch := super().capture(work):
            # Otherwise the first sample would pay for the set-up. Not every release has hipGraphUpload.
            launch()
        else:
            self._forget_error()
        return launch

    def time_us(self, work: Work) -> float:
        time_us = super().time_us(work)
        # Some releases keep an event's "not ready" as their last error.
        self._forget_error()
        return time_us

    def close(self) -> None:
        self.synchronize()
        self.drop_graphs()
        self._blas.close()
        self._blaslt.close()
        if self._blaslt.workspace:
            self.free(self._blaslt.workspace)
        self._release_handles()

    def _copy(self, to: int, source: int, size_bytes: int, direction: str) -> None:
        kind = self._hip.hipMemcpyKind[f"hipMemcpy{direction}"]
        call(self._hip.hipMemcpyAsync, to, source, size_bytes, kind, self._stream)

    def _forget_error(self) -> None:
        """Clear HIP's last error, which the next library to look would otherwise take for its own."""
        with suppress(DeviceError):
            call(self._hip.hipGetLastError)
