"""The part of hipBLAS that plans use."""

from typing import Any

import numpy as np

from autotune.devices.gpu import blas_layouts
from autotune.devices.hip import bindings
from autotune.devices.hip.bindings import call
from autotune.devices.protocol import CompileError, Product, Work
from autotune.errors import AutotuneError

_DATA_TYPES = {"float16": "16F", "float32": "32F", "float64": "64F", "int8": "8I", "int32": "32I"}


class Hipblas:
    """hipBLAS on one stream. If it is missing, only the variants that call it fail."""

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

    def gemm(self, stream: int, a: int, b: int, c: int, product: Product) -> Work:
        if self._missing:
            raise CompileError(self._missing)
        blas, types = self._module, bindings.load("hip").hipDataType
        if self._handle is None:
            handle = call(blas.hipblasCreate)
            call(blas.hipblasSetStream, handle, stream)
            self._handle = handle
        batched = product.batch > 1
        plain, transposed = blas.hipblasOperation_t.HIPBLAS_OP_N, blas.hipblasOperation_t.HIPBLAS_OP_T
        scalars = np.array([1, product.beta], product.sum_type)
        name = "hipblasGemmStridedBatchedEx" if batched else "hipblasGemmEx"
        # In ROCm 6 the plain name has an older signature, with other enums.
        function = getattr(blas, f"{name}_v2" if bindings.hip_major() == 6 else name)
        left, right, out = (
            (address, getattr(types, f"HIP_R_{_DATA_TYPES[dtype]}"), leading, *[stride] * batched)
            for address, (dtype, leading, stride) in zip((a, b, c), blas_layouts(product), strict=True)
        )
        sizes = (
            self._handle,
            transposed if product.a_by_rows else plain,
            plain,
            product.m,
            product.n,
            product.k,
        )
        inputs = *left, *right
        rest = (
            *(*out, *[product.batch] * batched),
            getattr(blas.hipblasComputeType_t, f"HIPBLAS_COMPUTE_{_DATA_TYPES[product.sum_type]}"),
            blas.hipblasGemmAlgo_t.HIPBLAS_GEMM_DEFAULT,
        )
        # Alpha and beta are read from the host at each call, so the work keeps them alive.
        return lambda: call(function, *sizes, scalars.ctypes.data, *inputs, scalars[1:].ctypes.data, *rest)

    def close(self) -> None:
        if self._handle is not None:
            call(self._module.hipblasDestroy, self._handle)
