"""libhipblas's functions. Constants are from hipblas-common.h, hipblas.h and library_types.h."""

import inspect
from ctypes import c_float, c_int, c_void_p

import numpy as np

from tests.amd.stand_in.machine import Machine, Refusal, need

_OP_N, _OP_T = 111, 112
_TYPES = {0: np.float32, 2: np.float16}
_COMPUTE_32F, _GEMM_DEFAULT, _NOT_INITIALIZED, _INTERNAL_ERROR = 2, 160, 1, 6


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


def hipblasGemmEx_v2(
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
    b: c_void_p,
    b_type: c_int,
    ldb: c_int,
    beta: c_void_p,
    c: c_void_p,
    c_type: c_int,
    ldc: c_int,
    compute_type: c_int,
    algorithm: c_int,
):
    stream = m.get("stream", m.get("BLAS handle", handle)["stream"])
    need((a_type, b_type, c_type) in ((2, 2, 2), (2, 2, 0), (0, 0, 0)), "these types do not go together")
    need((compute_type, algorithm) == (_COMPUTE_32F, _GEMM_DEFAULT), "compute type or algorithm")
    need(not any(map(m.is_device_memory, (alpha, beta))), "alpha and beta are read from the host")
    if stream.captured is not None and m.settings.get("blas_breaks_capture"):
        stream.capture_broken = True
        raise Refusal(_INTERNAL_ERROR)
    scale, keep = (c_float.from_address(each).value for each in (alpha, beta))
    left = _matrix(m, a, a_type, op_a, rows, depth, lda)
    right = _matrix(m, b, b_type, op_b, depth, columns, ldb)
    out = _matrix(m, c, c_type, _OP_N, rows, columns, ldc)

    def run():
        out[:] = scale * (left.astype(np.float32) @ right.astype(np.float32)) + (keep * out if keep else 0)
        m.clock_ms += 2
        m.record("launch", "gemm")

    stream.enqueue(run)


def hipblasGemmEx(m, *arguments):
    need(m.settings["hip_version"] >= 7 * 10**7, "in ROCm 6 this takes hipblasDatatype_t")
    hipblasGemmEx_v2(m, *arguments)


hipblasGemmEx.__signature__ = inspect.signature(hipblasGemmEx_v2)


def _matrix(m, address, data_type, op, rows, columns, stride):
    """op(X), of rows x columns, for a column-major X."""
    need(op in (_OP_N, _OP_T), f"operation {op}")
    height, width = (rows, columns) if op == _OP_N else (columns, rows)
    need(stride >= height > 0 < width, f"a leading dimension of {stride} for {height} rows")
    size = np.dtype(_TYPES[data_type]).itemsize
    values = m.view(address, size * (stride * (width - 1) + height)).view(_TYPES[data_type])
    stored = np.lib.stride_tricks.as_strided(values, (height, width), (size, size * stride))
    return stored if op == _OP_N else stored.T
