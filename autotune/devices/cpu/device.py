"""The CPU as a device: kernels are C functions, and BLAS is NumPy's."""

import ctypes
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from autotune.devices.cpu.host import host_info
from autotune.devices.protocol import DeviceError, OutOfMemoryError, Product, Sensors, Work


def host_array(address: int, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Return a NumPy view of host memory."""
    size_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size_bytes).from_address(address), dtype).reshape(shape)


class CpuDevice:
    pci_bus_id = ""
    host_was_late = False
    stream: int | None = None

    def __init__(self) -> None:
        self.info = host_info()
        self._allocations: dict[int, NDArray[np.uint8]] = {}
        self._libraries: dict[bytes, ctypes.CDLL] = {}
        self._pools = ThreadpoolController()

    @contextmanager
    def current(self) -> Iterator[None]:
        # The C kernels use one thread, so BLAS must too.
        with self._pools.limit(limits=1, user_api="blas"):
            yield

    def allocate(self, size_bytes: int) -> int:
        # The system would grant more than it has, and kill the process later.
        held = sum(each.nbytes for each in self._allocations.values())
        try:
            if held + size_bytes > self.info.memory_bytes * 0.9:
                raise MemoryError
            memory = np.empty(size_bytes + 256, np.uint8)
        except MemoryError as error:
            raise OutOfMemoryError(f"cannot allocate {size_bytes:,} bytes") from error
        address = memory.ctypes.data + -memory.ctypes.data % 256
        self._allocations[address] = memory
        return address

    def free(self, address: int) -> None:
        del self._allocations[address]

    def upload(self, address: int, array: NDArray[Any]) -> None:
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def download(self, array: NDArray[Any], address: int) -> None:
        ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def copy(self, to: int, source: int, size_bytes: int) -> None:
        ctypes.memmove(to, source, size_bytes)

    def fill(self, address: int, byte: int, size_bytes: int) -> None:
        ctypes.memset(address, byte, size_bytes)

    def load(self, binary: bytes, entry: str) -> Any:
        try:
            if binary not in self._libraries:
                with tempfile.NamedTemporaryFile(suffix=".so") as file:
                    file.write(binary)
                    file.flush()
                    self._libraries[binary] = ctypes.CDLL(file.name)
            function = self._libraries[binary][entry]
        except (OSError, AttributeError) as error:
            raise DeviceError(f"cannot load {entry}: {str(error).rpartition('.so: ')[2]}") from error
        function.restype = None
        return function

    def launcher(
        self,
        function: Any,
        arguments: Sequence[np.generic],
        grid: Sequence[int],
        block: Sequence[int],
        shared_bytes: int,
        overlap: bool,
    ) -> Work:
        values = [np.ctypeslib.as_ctypes_type(each.dtype.str)(each.item()) for each in arguments]
        return lambda: function(*values)

    def gemm(self, a: int, b: int, c: int, product: Product) -> Work:
        product.require_default_library()
        batch, m, n, k = product.batch, product.m, product.n, product.k
        left, out = host_array(b, (batch, n, k), product.dtype), host_array(c, (batch, n, m), product.result)
        right = host_array(a, (batch, m, k) if product.a_by_rows else (batch, k, m), product.dtype)
        if product.a_by_rows:
            right = right.transpose(0, 2, 1)
        # NumPy has no beta, so the products go through memory of their own.
        sums = np.empty(out.shape, product.sum_type) if product.beta else out
        beta = np.array(product.beta, product.result)

        def work() -> None:
            np.matmul(left, right, out=sums, dtype=product.sum_type)
            if product.beta:
                np.add(sums, out if product.beta == 1 else beta * out, out=out)

        return work

    def capture(self, work: Work) -> Work | None:
        return None

    def drop_graphs(self) -> None:
        pass

    def time_us(self, work: Work) -> float:
        start_ns = time.perf_counter_ns()
        work()
        return (time.perf_counter_ns() - start_ns) / 1000

    def synchronize(self) -> None:
        pass

    def sensors(self) -> Sensors:
        return Sensors()

    def close(self) -> None:
        self._libraries.clear()
