"""The part of hipBLAS that plans use."""

from typing import Any

import numpy as np

from autotune.devices.hip import bindings
from autotune.devices.hip.bindings import call
from autotune.devices.protocol import CompileError, Work
from autotune.errors import AutotuneError

# Alpha and beta have the compute type, and are read from the host.
_ONE, _ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)


class Hipblas:
    """A missing hipBLAS costs only the variants that call it."""

    def __init__(self) -> None:
        self._handle: Any = None
        self._missing = ""
        try:
            self._module = bindings.load("hipblas")
        except AutotuneError as error:
            self._missing = str(error)
        versions = {name: bindings.library_version(f"lib{name.lower()}") for name in ("hipBLAS", "rocBLAS")}
        found = ", ".join(f"{name} {version or 'unknown'}" for name, version in versions.items())
        self.identity = "none" if self._missing else found

    def gemm(self, stream: int, a: int, b: int, c: int, m: int, n: int, k: int, dtype: str) -> Work:
        if self._missing:
            raise CompileError(self._missing)
        blas, types = self._module, bindings.load("hip").hipDataType
        if self._handle is None:
            handle = call(blas.hipblasCreate)
            call(blas.hipblasSetStream, handle, stream)
            self._handle = handle
        # In ROCm 6 the plain name has an older signature, with other enums.
        function = blas.hipblasGemmEx_v2 if bindings.hip_major() == 6 else blas.hipblasGemmEx
        given = {"float16": types.HIP_R_16F, "float32": types.HIP_R_32F}[dtype]
        # Column-major, the row-major a[m, k] is k x m, b[n, k] is k x n and c[n, m] is m x n.
        arguments = (
            *(self._handle, blas.hipblasOperation_t.HIPBLAS_OP_T, blas.hipblasOperation_t.HIPBLAS_OP_N),
            *(m, n, k, _ONE.ctypes.data, a, given, k, b, given, k, _ZERO.ctypes.data, c, types.HIP_R_32F, m),
            *(blas.hipblasComputeType_t.HIPBLAS_COMPUTE_32F, blas.hipblasGemmAlgo_t.HIPBLAS_GEMM_DEFAULT),
        )
        return lambda: call(function, *arguments)

    def close(self) -> None:
        if self._handle is not None:
            call(self._module.hipblasDestroy, self._handle)
