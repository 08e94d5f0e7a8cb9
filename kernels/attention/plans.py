"""The launches that each variant of `attention` makes."""

from pathlib import Path

from autotune.family import Kernel, Launch, Params, Plan, Problem, Target

from .operands import ROW_BITS

_SOURCES = Path(__file__).parent
_ARRAYS = ("q", "k", "v", "out")
_COMBINE_THREADS, _COMBINE_BATCH = 256, 4
_LEAST_SPLIT_KEYS, _MOST_SPLITS = 64, 256
# A row's reference and total.
_WEIGHT_BYTES = 8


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
    # No split may write more than it reads.
    least_keys = max(_LEAST_SPLIT_KEYS, 2 * min(rows, params["tile_rows"]))
    wanted = min(max(params["split"] * target.compute_units // blocks, 1), _MOST_SPLITS)
    split_steps = max(_ceil_div(steps, wanted), _ceil_div(least_keys, defines["TILE_KEYS"]))
    splits = _ceil_div(steps, split_steps)
    layout = [splits, split_steps, _heads_together(problem, target), *_inverse(problem["group"])]
    attend = Launch(
        Kernel(_SOURCES / "gpu" / "attend.cu", "attend", {**defines, **headers}, wave),
        [*_ARRAYS, "partial", "weights", *_sizes(problem), *layout],
        (blocks, splits),
        (defines["THREADS"],),
        # On AMD it is static.
        defines["SHARED_BYTES"] if target.kind == "cuda" else 0,
    )
    if splits == 1:
        return Plan([attend], {"partial": 0, "weights": 0})
    lines = kv_heads * rows
    scratch = {"partial": splits * lines * head * 4, "weights": splits * lines * _WEIGHT_BYTES}
    return Plan([attend, _combine(head, lines, splits)], scratch)


def _sizes(problem: Problem) -> list[int]:
    return [int(problem[name]) for name in ("kv_heads", "group", "queries", "keys", "causal")]


def _heads_together(problem: Problem, target: Target) -> int:
    """Even runs of KV heads, each with keys and values that fill at most a third of the last-level cache."""
    fitting = max(target.facts["arch.llc_bytes"] // 3 // (4 * problem["keys"] * problem["head"]), 1)
    return _ceil_div(problem["kv_heads"], _ceil_div(problem["kv_heads"], fitting))


def _inverse(divisor: int) -> tuple[int, int]:
    """A multiplier and a shift that divide any row's number exactly."""
    shift = ROW_BITS + (divisor - 1).bit_length()
    return _ceil_div(1 << shift, divisor), shift


def _combine(head: int, lines: int, splits: int) -> Launch:
    teams = _COMBINE_THREADS // (head // 8)
    sharers = min(1 << (_ceil_div(splits, _COMBINE_BATCH) - 1).bit_length(), teams)
    defines = {"HEAD": head, "THREADS": _COMBINE_THREADS, "BATCH": _COMBINE_BATCH}
    return Launch(
        Kernel(_SOURCES / "gpu" / "combine.cu", "combine", defines),
        ["partial", "weights", "out", lines, splits, sharers],
        (_ceil_div(lines * sharers, teams),),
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
    """The sums of the `parts` groups of threads that share each row. They take the tiles' place."""
    row_bytes = head * params.get("sum_bits", 32) // 8 + (_WEIGHT_BYTES if parts > 1 else 0)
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
