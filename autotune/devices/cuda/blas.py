"""The part of cuBLAS that plans use."""

import ctypes
from ctypes import byref, c_int, c_longlong, c_size_t, c_void_p
from typing import Any

import numpy as np
from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

from autotune.devices.gpu import DATA_TYPES, GpuDevice, blas_layouts
from autotune.devices.protocol import Address, DeviceError, Product, Work, as_pointer
from autotune.errors import AutotuneError

# The size that NVIDIA recommends for Hopper. Given a workspace, cuBLAS allocates nothing during a capture.
WORKSPACE_BYTES = 32 << 20

_OP_N, _OP_T = 0, 1
_COMPUTE_TYPES = {"float32": 68, "float64": 70, "int32": 72}
_GEMM_DEFAULT = -1


class Cublas:
    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
        except DynamicLibNotFoundError as error:
            raise AutotuneError("cuBLAS is missing. Run: pip install 'dispatch-autotune[cuda]'") from error
        self._handle = c_void_p()
        # The stream and the workspace that the handle was last given.
        self._attached: tuple[int | None, int | None] | None = None
        parts = [c_int() for _ in range(3)]
        for which, part in enumerate(parts):
            self._call("cublasGetProperty", which, byref(part))
        self.version = ".".join(str(part.value) for part in parts)

    def gemm(
        self, device: GpuDevice, a: Address, b: Address, c: Address, product: Product, workspace: c_void_p
    ) -> Work:
        if not self._handle:
            self._call("cublasCreate_v2", byref(self._handle))
        batched = product.batch > 1
        scalar = np.ctypeslib.as_ctypes_type(product.sum_type)
        alpha, beta = (byref(scalar(each)) for each in np.array([1, product.beta], product.sum_type).tolist())
        left, right, out = (
            (as_pointer(address), DATA_TYPES[dtype], leading, *[c_longlong(stride)] * batched)
            for address, (dtype, leading, stride) in zip((a, b, c), blas_layouts(product), strict=True)
        )
        arguments = (
            *(self._handle, _OP_T if product.a_by_rows else _OP_N, _OP_N, product.m, product.n, product.k),
            *(alpha, *left, *right, beta, *out, *[product.batch] * batched),
            *(_COMPUTE_TYPES[product.sum_type], _GEMM_DEFAULT),
        )
        name = "cublasGemmStridedBatchedEx" if batched else "cublasGemmEx"

        def work() -> None:
            if self._attached != (device.stream, workspace.value):
                # Setting the stream also resets the workspace, so the order matters.
                self._call("cublasSetStream_v2", self._handle, c_void_p(device.stream))
                self._call("cublasSetWorkspace_v2", self._handle, workspace, c_size_t(WORKSPACE_BYTES))
                self._attached = device.stream, workspace.value
            self._call(name, *arguments)

        return work

    def close(self) -> None:
        if self._handle:
            self._call("cublasDestroy_v2", self._handle)

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise DeviceError(f"{name} returned status {status}")
