"""The part of hipBLASLt that plans use. It is called through ctypes, since only hip-python 10 binds it."""

import ctypes
from ctypes import byref, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from autotune.devices.gpu import DATA_TYPES, GpuDevice, blas_layouts
from autotune.devices.hip import bindings
from autotune.devices.hip.handles import StreamHandles
from autotune.devices.protocol import Address, CompileError, DeviceError, Product, Work, as_pointer
from autotune.space.installations import rocm_root

# hipBLASLt offers only the algorithms whose workspace fits, and stream-k needs tens of MiB.
WORKSPACE_BYTES = 128 << 20

_COMPUTE_TYPES = {"float32": 2, "float64": 7, "int32": 9}
_OP_N, _OP_T = 111, 112
_DESC_TRANSA, _LAYOUT_BATCH_COUNT, _LAYOUT_BATCH_STRIDE, _PREFERENCE_MAX_WORKSPACE = 0, 0, 1, 1
# Room for a hipblasLtMatmulHeuristicResult_t, which has 56 bytes and starts with the algorithm.
_Heuristic = c_uint64 * 32


class Hipblaslt:
    """The hipBLASLt library, which is loaded at its first use. Its first suggested algorithm is used."""

    def __init__(self) -> None:
        loaded = bindings.loaded_library("libhipblas") or bindings.loaded_library("libamdhip64")
        folders = [*([loaded.parent] if loaded else []), rocm_root() / "lib"]
        files = [each for folder in folders for each in sorted(folder.glob("libhipblaslt.so*"))]
        # rocBLAS may have loaded it already, and a process must not have two copies.
        self.file: Path | None = bindings.loaded_library("libhipblaslt") or next(iter(files), None)
        self._handles = StreamHandles(lambda: self._create(""))
        self._prepared: dict[Product, tuple[c_void_p, list[c_void_p], Any]] = {}
        self._created: list[tuple[str, c_void_p]] = []

    def gemm(
        self, device: GpuDevice, a: Address, b: Address, c: Address, product: Product, workspace: c_void_p
    ) -> Work:
        try:
            if not self._created:
                self._start()
            if product not in self._prepared:
                self._prepared[product] = self._prepare(self._handles.get(device.stream), product)
        except (OSError, AttributeError) as error:
            raise CompileError(f"hipBLASLt cannot be loaded ({error}). Install ROCm's hipblaslt.") from error
        operation, (left, right, out), algorithm = self._prepared[product]
        scalar = np.ctypeslib.as_ctypes_type(product.sum_type)
        alpha, beta = (byref(scalar(each)) for each in np.array([1, product.beta], product.sum_type).tolist())
        arguments = (
            *(operation, alpha, as_pointer(a), left, as_pointer(b), right, beta),
            # The matrix that beta scales is also the result.
            *(as_pointer(c), out, as_pointer(c), out, algorithm, workspace, c_size_t(WORKSPACE_BYTES)),
        )
        handles = self._handles
        return lambda: self._call("Matmul", handles.get(device.stream), *arguments, c_void_p(device.stream))

    def close(self) -> None:
        """Destroy the descriptors and the handles."""
        while self._created:
            kind, handle = self._created.pop()
            self._call(f"{kind}Destroy", handle)

    def _start(self) -> None:
        self._library = ctypes.CDLL(str(self.file or "libhipblaslt.so"))
        self._preference = self._create("MatmulPreference")
        self._set("MatmulPreference", self._preference, _PREFERENCE_MAX_WORKSPACE, c_uint64(WORKSPACE_BYTES))

    def _prepare(self, handle: c_void_p, product: Product) -> tuple[c_void_p, list[c_void_p], Any]:
        """Return the descriptors of the operation and of A, B and C, and the algorithm."""
        operation = self._create("MatmulDesc", _COMPUTE_TYPES[product.sum_type], DATA_TYPES[product.sum_type])
        self._set("MatmulDesc", operation, _DESC_TRANSA, c_int(_OP_T if product.a_by_rows else _OP_N))
        layouts = []
        for dtype, rows, size in blas_layouts(product):
            shape = c_uint64(rows), c_uint64(size // rows), c_int64(rows)
            layouts.append(layout := self._create("MatrixLayout", DATA_TYPES[dtype], *shape))
            if product.batch > 1:
                self._set("MatrixLayout", layout, _LAYOUT_BATCH_COUNT, c_int(product.batch))
                self._set("MatrixLayout", layout, _LAYOUT_BATCH_STRIDE, c_int64(size))
        best, found = _Heuristic(), c_int()
        request = handle, operation, *layouts, layouts[-1], self._preference, 1, best, byref(found)
        status = self._library.hipblasLtMatmulAlgoGetHeuristic(*request)
        if status or not found.value:
            raise CompileError(
                f"hipBLASLt has no kernel for this product of {product.dtype} to {product.result} (status "
                f"{status}). The installed build may lack the files for this arch."
            )
        return operation, layouts, best

    def _create(self, kind: str, *arguments: Any) -> c_void_p:
        handle = c_void_p()
        self._call(f"{kind}Create", byref(handle), *arguments)
        self._created.append((kind, handle))
        return handle

    def _set(self, kind: str, handle: c_void_p, attribute: int, value: Any) -> None:
        self._call(f"{kind}SetAttribute", handle, attribute, byref(value), c_size_t(ctypes.sizeof(value)))

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, f"hipblasLt{name}")(*arguments):
            raise DeviceError(f"hipblasLt{name} returned status {status}")
