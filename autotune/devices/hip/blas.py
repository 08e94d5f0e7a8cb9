"""The part of hipBLAS that plans use."""

import numpy as np

from autotune.devices.gpu import GpuDevice, blas_layouts
from autotune.devices.hip import bindings
from autotune.devices.hip.bindings import call
from autotune.devices.hip.handles import StreamHandles
from autotune.devices.protocol import Address, CompileError, Product, Work, as_pointer
from autotune.errors import AutotuneError

_DATA_TYPES = {
    "float16": "16F",
    "bfloat16": "16BF",
    "float32": "32F",
    "float64": "64F",
    "int8": "8I",
    "int32": "32I",
}


class Hipblas:
    """The hipBLAS library. If it is missing, only the variants that call it fail."""

    def __init__(self) -> None:
        self._handles = StreamHandles(lambda: call(self._module.hipblasCreate))
        self._missing = ""
        try:
            self._module = bindings.load("hipblas")
        except AutotuneError as error:
            self._missing = str(error)
        versions = {name: bindings.library_version(f"lib{name.lower()}") for name in ("hipBLAS", "rocBLAS")}
        found = ", ".join(f"{name} {version or 'unknown'}" for name, version in versions.items())
        self.identity = "none" if self._missing else found

    def gemm(self, device: GpuDevice, a: Address, b: Address, c: Address, product: Product) -> Work:
        if self._missing:
            raise CompileError(self._missing)
        blas, types = self._module, bindings.load("hip").hipDataType
        self._handles.get(device.stream)
        batched = product.batch > 1
        plain, transposed = blas.hipblasOperation_t.HIPBLAS_OP_N, blas.hipblasOperation_t.HIPBLAS_OP_T
        scalars = np.array([1, product.beta], product.sum_type)
        name = "hipblasGemmStridedBatchedEx" if batched else "hipblasGemmEx"
        # In ROCm 6 the plain name has an older signature, with other enums.
        function = getattr(blas, f"{name}_v2" if bindings.hip_major() == 6 else name)
        pointers = [as_pointer(each) for each in (a, b, c)]
        layouts = [
            (getattr(types, f"HIP_R_{_DATA_TYPES[dtype]}"), leading, *[stride] * batched)
            for dtype, leading, stride in blas_layouts(product)
        ]
        sizes = transposed if product.a_by_rows else plain, plain, product.m, product.n, product.k
        rest = (
            *[product.batch] * batched,
            getattr(blas.hipblasComputeType_t, f"HIPBLAS_COMPUTE_{_DATA_TYPES[product.sum_type]}"),
            blas.hipblasGemmAlgo_t.HIPBLAS_GEMM_DEFAULT,
        )

        def work() -> None:
            handle = self._handles.get(device.stream)
            call(blas.hipblasSetStream, handle, device.stream)
            left, right, out = ((at.value, *layout) for at, layout in zip(pointers, layouts, strict=True))
            # Alpha and beta are read from the host at each call, so the work keeps `scalars` alive.
            alpha = scalars.ctypes.data
            call(function, handle, *sizes, alpha, *left, *right, alpha + scalars.itemsize, *out, *rest)

        return work

    def close(self) -> None:
        for handle in self._handles.by_stream.values():
            call(self._module.hipblasDestroy, handle)
