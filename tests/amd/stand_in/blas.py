"""libhipblas's functions. Constants are from hipblas-common.h, hipblas.h and library_types.h."""

import functools
import inspect
import math
import os
from ctypes import c_int, c_longlong, c_void_p

import ml_dtypes
import numpy as np

from tests.amd.stand_in.machine import Machine, Refusal, need

_OP_N, _OP_T = 111, 112
_TYPES = {0: np.float32, 1: np.float64, 2: np.float16, 3: np.int8, 10: np.int32, 14: ml_dtypes.bfloat16}
# For the types of A, B and C: the compute type, and the type of alpha and beta.
_COMPUTE = {
    (2, 2, 2): (2, np.float32),
    (2, 2, 0): (2, np.float32),
    (14, 14, 14): (2, np.float32),
    (14, 14, 0): (2, np.float32),
    (0, 0, 0): (2, np.float32),
    (1, 1, 1): (7, np.float64),
    (3, 3, 10): (9, np.int32),
}
_GEMM_DEFAULT, _NOT_INITIALIZED, _INTERNAL_ERROR = 160, 1, 6


def hipblasCreate(m: Machine, out: c_void_p):
    need(all(stream.captured is None for stream in m.streams()), "a handle allocates, so not in a capture")
    c_void_p.from_address(out).value = m.create("BLAS handle", {"stream": 0})


def hipblasSetStream(m: Machine, handle: c_void_p, stream: c_void_p):
    if not handle:
        return _NOT_INITIALIZED
    m.get("stream", stream)
    m.get("BLAS handle", handle)["stream"] = stream


def hipblasDestroy(m: Machine, handle: c_void_p):
    m.destroy("BLAS handle", handle)


def hipblasGemmStridedBatchedEx_v2(
    m: Machine,
    handle: c_void_p,
    op_a: c_int,
    op_b: c_int,
    rows: c_int,
    columns: c_int,
    depth: c_int,
    alpha: c_void_p,
    a: c_void_p,
    a_type: c_int,
    lda: c_int,
    stride_a: c_longlong,
    b: c_void_p,
    b_type: c_int,
    ldb: c_int,
    stride_b: c_longlong,
    beta: c_void_p,
    c: c_void_p,
    c_type: c_int,
    ldc: c_int,
    stride_c: c_longlong,
    batch: c_int,
    compute_type: c_int,
    algorithm: c_int,
):
    need(algorithm == _GEMM_DEFAULT, f"algorithm {algorithm}")
    if rows >= m.settings.get("blas_aborts_from_rows", math.inf):
        _abort_as_rocblas(m)
    stream = m.get("stream", m.get("BLAS handle", handle)["stream"])
    left, right, out = (a, a_type, lda, stride_a), (b, b_type, ldb, stride_b), (c, c_type, ldc, stride_c)
    multiply(
        m,
        stream,
        "gemm",
        op_a,
        op_b,
        rows,
        columns,
        depth,
        alpha,
        *left,
        *right,
        beta,
        *out,
        batch,
        compute_type,
    )


def _abort_as_rocblas(m):
    """rocBLAS without Tensile files for the arch gives the cause, lists the files that it has, and aborts."""
    folder, arch = "/opt/rocm/lib/rocblas/library", m.archs[m.device].partition(":")[0]
    others = ["908", "90a", "942", "950", "1030", "1100", "1101", "1102", "1150", "1151", "1200", "1201"]
    lines = [
        f"\nrocBLAS error: Cannot read {folder}/TensileLibrary.dat: Illegal seek for GPU arch : {arch}",
        " List of available TensileLibrary Files : ",
        *(f'"{folder}/TensileLibrary_lazy_gfx{each}.dat"' for each in others),
    ]
    os.write(2, "\n".join([*lines, ""]).encode())
    m.record("launch", "abort")
    os.abort()


def multiply(m, stream, name, op_a, op_b, rows, columns, depth, alpha, *operands):
    """Enqueue a product. `operands` go on as in hipblasGemmStridedBatchedEx, up to its compute type."""
    (
        a,
        a_type,
        lda,
        stride_a,
        b,
        b_type,
        ldb,
        stride_b,
        beta,
        c,
        c_type,
        ldc,
        stride_c,
        batch,
        compute_type,
    ) = operands
    need((a_type, b_type, c_type) in _COMPUTE, "these types do not go together")
    compute, scalar = _COMPUTE[a_type, b_type, c_type]
    need(compute_type == compute, f"compute type {compute_type}")
    need(not any(map(m.is_device_memory, (alpha, beta))), "alpha and beta are read from the host")
    if stream.captured is not None and m.settings.get("blas_breaks_capture"):
        stream.capture_broken = True
        raise Refusal(_INTERNAL_ERROR)
    scale, keep = (np.ctypeslib.as_ctypes_type(scalar).from_address(each).value for each in (alpha, beta))
    left = _matrices(m, a, a_type, op_a, rows, depth, lda, batch, stride_a)
    right = _matrices(m, b, b_type, op_b, depth, columns, ldb, batch, stride_b)
    out = _matrices(m, c, c_type, _OP_N, rows, columns, ldc, batch, stride_c)

    def run():
        out[:] = scale * (left.astype(scalar) @ right.astype(scalar)) + (keep * out if keep else 0)
        m.clock_ms += 2
        m.record("launch", name)

    stream.enqueue(run)


_BATCHED = inspect.signature(hipblasGemmStridedBatchedEx_v2)
_BATCH_OF_ONE = {"stride_a": 0, "stride_b": 0, "stride_c": 0, "batch": 1}
_SINGLE = inspect.Signature([each for each in _BATCHED.parameters.values() if each.name not in _BATCH_OF_ONE])


def hipblasGemmEx_v2(*arguments):
    hipblasGemmStridedBatchedEx_v2(**_SINGLE.bind(*arguments).arguments, **_BATCH_OF_ONE)


def _from_rocm_7_on(function):
    @functools.wraps(function)
    def renamed(m, *arguments):
        need(m.settings["hip_version"] >= 7 * 10**7, "in ROCm 6 this takes hipblasDatatype_t")
        function(m, *arguments)

    return renamed


hipblasGemmEx_v2.__signature__ = _SINGLE
hipblasGemmEx = _from_rocm_7_on(hipblasGemmEx_v2)
hipblasGemmStridedBatchedEx = _from_rocm_7_on(hipblasGemmStridedBatchedEx_v2)


def _matrices(m, address, data_type, op, rows, columns, leading, batch, stride):
    """op(X), of rows x columns, for each column-major X of the batch."""
    need(op in (_OP_N, _OP_T), f"operation {op}")
    height, width = (rows, columns) if op == _OP_N else (columns, rows)
    need(leading >= height > 0 < width, f"a leading dimension of {leading} for {height} rows")
    size = np.dtype(_TYPES[data_type]).itemsize
    values = m.view(address, size * (stride * (batch - 1) + leading * (width - 1) + height))
    strides = size * stride, size, size * leading
    stored = np.ndarray((batch, height, width), _TYPES[data_type], values, 0, strides)
    return stored if op == _OP_N else stored.transpose(0, 2, 1)
