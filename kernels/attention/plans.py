"""The launches that each variant of `attention` makes."""

from pathlib import Path

from autotune.family import Kernel, Launch, Params, Plan, Problem, Target

from .operands import ROW_BITS

_SOURCES = Path(__file__).parent
_ARRAYS = ("q", "k", "v", "out")
_COMBINE_THREADS, _COMBINE_BATCH = 256, 4
_MIN_SPLIT_KEYS, _MAX_SPLITS = 64, 256
# sizeof(SoftmaxState): a row's maximum and sum.
_STATE_BYTES = 8


def plan(problem: Problem, params: Params, target: Target) -> Plan:
    if target.kind == "cpu":
        return _on_cpu(problem, params)
    head, rows, kv_heads = problem["head"], problem["queries"] * problem["group"], problem["kv_heads"]
    wave = params.get("wave", target.wave_size)
    defines = {
        "HEAD": head,
        "TILE_ROWS": params["tile_rows"],
        "SUM_BITS": params.get("sum_bits", 32),
        **_METHODS[params["kernel"]](head, params, wave),
    }
    headers = {"METHOD_HEADER": f"{params['kernel']}.h"}
    if params["kernel"] == "matrix_cores":
        headers["OPERANDS_HEADER"] = f"operands_{target.kind}.h"

    blocks = kv_heads * _ceil_div(rows, params["tile_rows"])
    steps = _ceil_div(problem["keys"], defines["TILE_KEYS"])
    # A split must have enough keys that it reads more bytes than it writes.
    min_keys = max(_MIN_SPLIT_KEYS, 2 * min(rows, params["tile_rows"]))
    wanted = min(max(params["split"] * target.compute_units // blocks, 1), _MAX_SPLITS)
    split_steps = max(_ceil_div(steps, wanted), _ceil_div(min_keys, defines["TILE_KEYS"]))
    splits = _ceil_div(steps, split_steps)
    layout = [splits, split_steps, _interleaved_heads(problem, target), *_magic_divisor(problem["group"])]
    attend = Launch(
        Kernel(_SOURCES / "gpu" / "attend.cu", "attend", {**defines, **headers}, wave),
        [*_ARRAYS, "partial", "weights", *_sizes(problem), *layout],
        (blocks, splits),
        (defines["THREADS"],),
        # On AMD the shared memory is static.
        defines["SHARED_BYTES"] if target.kind == "cuda" else 0,
    )
    if splits == 1:
        return Plan([attend], {"partial": 0, "weights": 0})
    output_rows = kv_heads * rows
    scratch = {"partial": splits * output_rows * head * 4, "weights": splits * output_rows * _STATE_BYTES}
    return Plan([attend, _combine(head, output_rows, splits)], scratch)


def _sizes(problem: Problem) -> list[int]:
    return [int(problem[name]) for name in ("kv_heads", "group", "queries", "keys", "causal")]


def _interleaved_heads(problem: Problem, target: Target) -> int:
    """Return how many KV heads run at once. Their keys and values fit in a third of the last-level cache."""
    fitting = max(target.facts["arch.llc_bytes"] // 3 // (4 * problem["keys"] * problem["head"]), 1)
    return _ceil_div(problem["kv_heads"], _ceil_div(problem["kv_heads"], fitting))


def _magic_divisor(divisor: int) -> tuple[int, int]:
    """Return a multiplier and a shift that divide any row index by `divisor` exactly."""
    shift = ROW_BITS + (divisor - 1).bit_length()
    return _ceil_div(1 << shift, divisor), shift


def _combine(head: int, output_rows: int, splits: int) -> Launch:
    row_slots = _COMBINE_THREADS // (head // 8)
    threads_per_chunk = min(1 << (_ceil_div(splits, _COMBINE_BATCH) - 1).bit_length(), row_slots)
    defines = {"HEAD": head, "THREADS": _COMBINE_THREADS, "BATCH": _COMBINE_BATCH}
    return Launch(
        Kernel(_SOURCES / "gpu" / "combine.cu", "combine", defines),
        ["partial", "weights", "out", output_rows, splits, threads_per_chunk],
        (_ceil_div(output_rows * threads_per_chunk, row_slots),),
        (_COMBINE_THREADS,),
        overlap=True,
    )


def _vector(head: int, params: Params, wave: int) -> dict[str, int]:
    parts = params["threads"] // (head // 8)
    return {
        "THREADS": params["threads"],
        "TILE_KEYS": parts * params["lane_keys"],
        "SHARED_BYTES": _merge_bytes(head, params, parts),
    }


def _tile(head: int, params: Params, wave: int) -> dict[str, int]:
    rows, keys = params["tile_rows"], params["tile_keys"]
    tile_bytes = 2 * (head * (2 * keys + rows) + rows * keys)
    return {
        "THREADS": params["threads"],
        "TILE_KEYS": keys,
        "STAGES": 1,
        "SHARED_BYTES": max(tile_bytes, _merge_bytes(head, params, 1)),
    }


def _matrix_cores(head: int, params: Params, wave: int) -> dict[str, int]:
    rows, keys, holds = params["tile_rows"], params["tile_keys"], head <= params["held"]
    tile_bytes = 2 * head * (2 * params["stages"] * keys + (0 if holds else rows))
    parts = params["waves"] * params["wave_rows"] // rows
    return {
        "THREADS": params["waves"] * wave,
        "TILE_KEYS": keys,
        "STAGES": params["stages"],
        "WAVE_ROWS": params["wave_rows"],
        "HOLD_QUERIES": holds,
        "SHARED_BYTES": max(tile_bytes, _merge_bytes(head, params, parts)),
    }


def _merge_bytes(head: int, params: Params, parts: int) -> int:
    """Return the shared memory in which `parts` thread groups merge their sums. It overlays the tiles."""
    row_bytes = head * params.get("sum_bits", 32) // 8 + (_STATE_BYTES if parts > 1 else 0)
    return parts * params["tile_rows"] * row_bytes


def _on_cpu(problem: Problem, params: Params) -> Plan:
    head, rows, keys = problem["head"], params["tile_rows"], params["tile_keys"]
    panels = params["kernel"] == "tile"
    row_bytes = 4 * (2 * head + keys) + 24
    defines = {"HEAD": head, "TILE_ROWS": rows, "TILE_KEYS": keys, "PANELS": panels, "ROW_BYTES": row_bytes}
    attend = Launch(
        Kernel(_SOURCES / "cpu" / "attend.c", "attend", defines),
        [*_ARRAYS, "rows", "panel", *_sizes(problem)],
    )
    return Plan([attend], {"rows": rows * row_bytes, "panel": 4 * head * keys * panels})


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)


_METHODS = {"vector": _vector, "tile": _tile, "matrix_cores": _matrix_cores}
