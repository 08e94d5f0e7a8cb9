"""The part of cuBLAS that plans use."""

import ctypes
from ctypes import byref, c_float, c_int, c_size_t, c_void_p
from typing import Any

from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

from autotune.devices.protocol import DeviceError, Work
from autotune.errors import AutotuneError

# What NVIDIA recommends for Hopper. With its own workspace, cuBLAS allocates nothing during a capture.
WORKSPACE_BYTES = 32 << 20

_OP_N, _OP_T = 0, 1
_DATA_TYPES = {"float32": 0, "float16": 2}
_COMPUTE_32F = 68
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

    @property
    def started(self) -> bool:
        return bool(self._handle)

    def start(self, stream: int, workspace: int) -> None:
        self._call("cublasCreate_v2", byref(self._handle))
        self._call("cublasSetStream_v2", self._handle, c_void_p(stream))
        self._call("cublasSetWorkspace_v2", self._handle, c_void_p(workspace), c_size_t(WORKSPACE_BYTES))

    def gemm(self, a: int, b: int, c: int, m: int, n: int, k: int, dtype: str) -> Work:
        # Column-major, the row-major a[m, k] is k x m, b[n, k] is k x n and c[n, m] is m x n.
        given, single = _DATA_TYPES[dtype], _DATA_TYPES["float32"]
        arguments = (
            *(self._handle, _OP_T, _OP_N, m, n, k, byref(c_float(1))),
            *(c_void_p(a), given, k, c_void_p(b), given, k, byref(c_float(0)), c_void_p(c), single, m),
            *(_COMPUTE_32F, _GEMM_DEFAULT),
        )
        return lambda: self._call("cublasGemmEx", *arguments)

    def close(self) -> None:
        if self.started:
            self._call("cublasDestroy_v2", self._handle)

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise DeviceError(f"{name} returned status {status}")
