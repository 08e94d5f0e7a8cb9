"""libhipblaslt's functions. Enums and struct layouts are those of hip-python 10, made from hipblaslt.h."""

import ctypes
from ctypes import c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p

from tests.amd.stand_in import blas
from tests.amd.stand_in.machine import Machine, need

# What the heuristic's algorithm needs, so that a missing workspace is found.
_WORKSPACE_BYTES = 1 << 20
_ATTRIBUTE_TYPES = {
    "HIPBLASLT_MATMUL_DESC_TRANSA": c_int32,
    "HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT": c_int32,
    "HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET": c_int64,
    "HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES": c_uint64,
}


def _real():
    from rocm.bindings import hipblaslt

    return hipblaslt


def _set(thing, enum, attribute, address, size):
    name = getattr(_real(), enum)(attribute).name
    need(ctypes.sizeof(_ATTRIBUTE_TYPES[name]) == size, f"{name} does not have {size} bytes")
    thing[name.rpartition("_")[2]] = _ATTRIBUTE_TYPES[name].from_address(address).value


def hipblasLtCreate(m: Machine, out: c_void_p):
    need(all(stream.captured is None for stream in m.streams()), "a handle allocates, so not in a capture")
    c_void_p.from_address(out).value = m.create("Lt handle", {})


def hipblasLtDestroy(m: Machine, handle: c_void_p):
    m.destroy("Lt handle", handle)


def hipblasLtMatmulDescCreate(m: Machine, out: c_void_p, compute_type: c_int, scale_type: c_int):
    need((compute_type, scale_type) in ((2, 0), (7, 1), (9, 10)), "alpha is not of the compute type")
    c_void_p.from_address(out).value = m.create("operation", {"compute": compute_type, "TRANSA": 111})


def hipblasLtMatmulDescSetAttribute(m: Machine, it: c_void_p, key: c_int, value: c_void_p, size: c_size_t):
    _set(m.get("operation", it), "hipblasLtMatmulDescAttributes_t", key, value, size)


def hipblasLtMatmulDescDestroy(m: Machine, it: c_void_p):
    m.destroy("operation", it)


def hipblasLtMatrixLayoutCreate(
    m: Machine, out: c_void_p, data_type: c_int, rows: c_uint64, columns: c_uint64, leading: c_int64
):
    layout = {"type": data_type, "shape": (rows, columns), "leading": leading, "COUNT": 1, "OFFSET": 0}
    c_void_p.from_address(out).value = m.create("layout", layout)


def hipblasLtMatrixLayoutSetAttribute(m: Machine, it: c_void_p, key: c_int, value: c_void_p, size: c_size_t):
    _set(m.get("layout", it), "hipblasLtMatrixLayoutAttribute_t", key, value, size)


def hipblasLtMatrixLayoutDestroy(m: Machine, it: c_void_p):
    m.destroy("layout", it)


def hipblasLtMatmulPreferenceCreate(m: Machine, out: c_void_p):
    c_void_p.from_address(out).value = m.create("preference", {"BYTES": 0})


def hipblasLtMatmulPreferenceSetAttribute(
    m: Machine, it: c_void_p, key: c_int, value: c_void_p, size: c_size_t
):
    _set(m.get("preference", it), "hipblasLtMatmulPreferenceAttributes_t", key, value, size)


def hipblasLtMatmulPreferenceDestroy(m: Machine, it: c_void_p):
    m.destroy("preference", it)


def hipblasLtMatmulAlgoGetHeuristic(
    m: Machine,
    handle: c_void_p,
    operation: c_void_p,
    a: c_void_p,
    b: c_void_p,
    c: c_void_p,
    d: c_void_p,
    preference: c_void_p,
    wanted: c_int,
    results: c_void_p,
    found: c_void_p,
):
    m.get("Lt handle", handle)
    need(
        wanted == 1 and m.get("preference", preference)["BYTES"] >= _WORKSPACE_BYTES,
        "no workspace is allowed",
    )
    c_int.from_address(found).value = not m.settings.get("blaslt_lacks_kernels")
    ctypes.memset(results, 0, _real()._hipblasLtMatmulHeuristicResult_t().c_sizeof())
    # The algorithm comes first in the result, and is valid only for these descriptors.
    (c_int32 * 4).from_address(results)[:] = operation, a, b, d


def hipblasLtMatmul(
    m: Machine,
    handle: c_void_p,
    operation: c_void_p,
    alpha: c_void_p,
    a: c_void_p,
    a_layout: c_void_p,
    b: c_void_p,
    b_layout: c_void_p,
    beta: c_void_p,
    c: c_void_p,
    c_layout: c_void_p,
    d: c_void_p,
    d_layout: c_void_p,
    algorithm: c_void_p,
    workspace: c_void_p,
    workspace_bytes: c_size_t,
    stream: c_void_p,
):
    m.get("Lt handle", handle)
    chosen_for = list((c_int32 * 4).from_address(algorithm))
    need(chosen_for == [operation, a_layout, b_layout, d_layout], "the algorithm is for another product")
    need((c, c_layout) == (d, d_layout), "the stand-in only works in place")
    need(len(m.view(workspace, workspace_bytes)) >= _WORKSPACE_BYTES, "the workspace is too small")
    how, (left, right, out) = m.get("operation", operation), (m.get("layout", e) for e in chosen_for[1:])
    rows, depth = left["shape"][:: 1 if how["TRANSA"] == 111 else -1]
    columns = right["shape"][1]
    need((right["shape"][0], out["shape"]) == (depth, (rows, columns)), "the shapes do not agree")
    need(left["COUNT"] == right["COUNT"] == out["COUNT"], "the batch counts differ")
    left, right, result = (
        (address, each["type"], each["leading"], each["OFFSET"])
        for address, each in ((a, left), (b, right), (d, out))
    )
    sizes = how["TRANSA"], 111, rows, columns, depth
    blas.multiply(
        m,
        m.get("stream", stream),
        "gemm_lt",
        *sizes,
        alpha,
        *left,
        *right,
        beta,
        *result,
        out["COUNT"],
        how["compute"],
    )
