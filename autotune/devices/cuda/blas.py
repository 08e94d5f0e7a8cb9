"""The part of cuBLAS that plans use."""

import ctypes
from ctypes import byref, c_int, c_longlong, c_size_t, c_void_p
from typing import Any

import numpy as np
from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

from autotune.devices.gpu import DATA_TYPES, blas_layouts
from autotune.devices.protocol import DeviceError, Product, Work
from autotune.errors import AutotuneError

# What NVIDIA recommends for Hopper. With its own workspace, cuBLAS allocates nothing during a capture.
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
        parts = [c_int() for _ in range(3)]
        for which, part in enumerate(parts):
            self._call("cublasGetProperty", which, byref(part))
        self.version = ".".join(str(part.value) for part in parts)

    def start(self, stream: int, workspace: int) -> None:
        self._call("cublasCreate_v2", byref(self._handle))
        self._call("cublasSetStream_v2", self._handle, c_void_p(stream))
        self._call("cublasSetWorkspace_v2", self._handle, c_void_p(workspace), c_size_t(WORKSPACE_BYTES))

    def gemm(self, a: int, b: int, c: int, product: Product) -> Work:
        batched = product.batch > 1
        scalar = np.ctypeslib.as_ctypes_type(product.sum_type)
        alpha, beta = (byref(scalar(each)) for each in np.array([1, product.beta], product.sum_type).tolist())
        left, right, out = (
            (c_void_p(address), DATA_TYPES[dtype], leading, *[c_longlong(stride)] * batched)
            for address, (dtype, leading, stride) in zip((a, b, c), blas_layouts(product), strict=True)
        )
        arguments = (
            *(self._handle, _OP_T if product.a_by_rows else _OP_N, _OP_N, product.m, product.n, product.k),
            *(alpha, *left, *right, beta, *out, *[product.batch] * batched),
            *(_COMPUTE_TYPES[product.sum_type], _GEMM_DEFAULT),
        )
        name = "cublasGemmStridedBatchedEx" if batched else "cublasGemmEx"
        return lambda: self._call(name, *arguments)

    def close(self) -> None:
        if self._handle:
            self._call("cublasDestroy_v2", self._handle)

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise DeviceError(f"{name} returned status {status}")
