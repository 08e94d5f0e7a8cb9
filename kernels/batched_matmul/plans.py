"""The one call or launch that each variant of `batched_matmul` makes."""

from pathlib import Path

import numpy as np

from autotune.errors import AutotuneError
from autotune.family import Gemm, Kernel, Launch, Params, Plan, Problem, Target
from autotune.space.catalogue import Instruction, instructions_of

from .operands import DTYPES

_HERE = Path(__file__).parent
_CHUNK_BYTES, _BANK_CHUNKS = 16, 8
# An array in shared memory may start anywhere in its first chunk. It is read past its end by up to an
# instruction's depth, which is 64 bytes at most, and a word.
_PADDING_BYTES = _CHUNK_BYTES + 64 + 4
# A small batch gets smaller groups, so that each compute unit has this many blocks.
_BLOCKS_PER_UNIT = 2


def plan(problem: Problem, params: Params, target: Target) -> Plan:
    m, n, k, batch = (problem[name] for name in ("m", "n", "k", "batch"))
    if params["kernel"] == "blas":
        # A Gemm names the operand that gives the result's columns first.
        dtypes, library = DTYPES[problem["type"]], params.get("library", "default")
        return Plan([Gemm("b", "a", "c", n, m, k, *dtypes, batch=batch, library=library)])
    sizes = {"M": m, "N": n, "K": k, "INT8": problem["type"] == "int8"}
    if target.kind == "cpu":
        return Plan([Launch(Kernel(_HERE / "cpu.c", params["kernel"], sizes), ["a", "b", "c", batch])])

    input_bytes, result_bytes = (np.dtype(each).itemsize for each in DTYPES[problem["type"]])
    own, blocks = _arithmetic(problem, params, target)
    defines = {**sizes, **own}
    kernel = Kernel(_HERE / "gpu" / f"{params['kernel']}.cu", params["kernel"], defines, params.get("wave"))

    # The group and the threads are not compiled in, so the variants that differ in them share a binary.
    c_bytes = 0 if params.get("output") == "direct" else m * n * result_bytes
    staged_bytes = m * k * input_bytes, n * k * input_bytes, c_bytes
    spread = _ceil_div(batch, _BLOCKS_PER_UNIT * target.compute_units)
    group = max(min(1024 * params["kib"] // sum(staged_bytes), spread) // blocks, 1) * blocks
    a_chunks, b_chunks, c_chunks = (_chunks(group * each) for each in staged_bytes)
    arguments = ["a", "b", "c", batch, group, a_chunks, a_chunks + b_chunks]
    shared_bytes = (a_chunks + b_chunks + c_chunks) * _CHUNK_BYTES
    return Plan([Launch(kernel, arguments, (_ceil_div(batch, group),), (params["threads"],), shared_bytes)])


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def _chunks(size_bytes: int) -> int:
    """Return an array's size in shared memory in chunks, rounded up so that the next starts in bank 0."""
    return _ceil_div(size_bytes + _PADDING_BYTES, _BANK_CHUNKS * _CHUNK_BYTES) * _BANK_CHUNKS


def _arithmetic(problem: Problem, params: Params, target: Target) -> tuple[dict[str, int | str], int]:
    """Return the kernel's macros, and how many products one instruction computes."""
    if params["kernel"] == "plain":
        # Shrink the tile while the thread count stays the same: 5 rows become 3 + 2, not 4 + 1.
        m, n = (_ceil_div(problem[each], _ceil_div(problem[each], params["tile"])) for each in "mn")
        return {"TILE_M": m, "TILE_N": n}, 1
    header = "matrix_int8.h" if problem["type"] == "int8" else "matrix.h"
    if params["kernel"] == "patch":
        is_direct = params["output"] == "direct"
        return {"INSTRUCTION": header, "MAX_HEIGHT": params["height"], "DIRECT": is_direct}, 1
    if target.facts["arch.matrix"] != "mfma":
        return {"INSTRUCTION": header}, 1
    chosen = _mfma(problem, params, target.arch)
    size, _, depth = chosen.shape
    return {
        "INSTRUCTION": "matrix_mfma.h",
        "BUILTIN": f"__builtin_amdgcn_{chosen.builtins[0]}",
        "SIZE": size,
        "DEPTH": depth,
        "BLOCKS": chosen.blocks,
    }, chosen.blocks


def _mfma(problem: Problem, params: Params, arch: str) -> Instruction:
    """Return the variant's MFMA that covers k in the fewest steps. Break a tie with the smallest K."""
    wanted = "mfma", problem["type"], params["size"], params["blocks"]
    found = [
        each
        for each in instructions_of(arch)
        if (each.unit, each.input, each.shape[0], each.blocks) == wanted
    ]
    if not found:
        raise AutotuneError(f"{arch} has no MFMA of size {params['size']} with {params['blocks']} blocks.")
    return min(found, key=lambda each: (_ceil_div(problem["k"], each.shape[2]), each.shape[2]))
