"""The arrays of `attention`, random contents for them, and the reference.

Every row is drawn from a small pool, and a key always has the same value. A query's output depends only on
how often it sees each of the pool's keys, so the float64 reference never forms the matrix of scores.
"""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.errors import AutotuneError
from autotune.family import Array, Pooled, Problem

_HEAD_SIZES = (64, 128, 256)
# The kernels count chunks and rows in 32 bits.
ROW_BITS = 24
_MAX_KEYS, _MAX_ROWS, _MAX_OUTPUT_ROWS = 2**24, 2**ROW_BITS, 2**30

_POOL_QUERIES, _POOL_COLUMNS = 61, 37
# Each segment of a sequence has its own keys, so that a skipped segment changes the result at any length.
_SEGMENTS, _SEGMENT_KEYS = 16, 8
_POOL_KEYS = _SEGMENTS * _SEGMENT_KEYS
_KEY_SEQUENCES = 3


def arrays(problem: Problem) -> dict[str, Array]:
    head, queries, keys, group, kv_heads = (
        problem[name] for name in ("head", "queries", "keys", "group", "kv_heads")
    )
    if head not in _HEAD_SIZES:
        raise AutotuneError("head must be 64, 128 or 256.")
    if problem["causal"] not in (0, 1):
        raise AutotuneError("causal must be 0 or 1.")
    if min(queries, keys, group, kv_heads) < 1:
        raise AutotuneError("queries, keys, group and kv_heads must be positive.")
    if keys > _MAX_KEYS or queries * group > _MAX_ROWS or queries * group * kv_heads > _MAX_OUTPUT_ROWS:
        raise AutotuneError(
            "keys and queries * group may be at most 2^24, and queries * group * kv_heads at most 2^30."
        )
    rows, cached = (kv_heads * group, queries, head), (kv_heads, keys, head)
    return {
        "q": Array(rows, "float16", "input"),
        "k": Array(cached, "float16", "weights"),
        "v": Array(cached, "float16", "weights"),
        "out": Array(rows, "float16", "output"),
    }


def problem_of(shapes: Mapping[str, tuple[int, ...]]) -> dict[str, int]:
    if any(len(shapes[name]) != 3 or 0 in shapes[name] for name in "qkv"):
        raise AutotuneError(
            "attention takes q as [heads, queries, head], and k and v as [kv_heads, keys, head], none of "
            "them empty. All three may have the same batch dimensions in front."
        )
    (heads, queries, head), (kv_heads, keys, _) = shapes["q"], shapes["k"]
    if heads % kv_heads:
        raise AutotuneError(f"q has {heads} heads, which is not a multiple of k's {kv_heads}.")
    return {"head": head, "queries": queries, "keys": keys, "group": heads // kv_heads, "kv_heads": kv_heads}


def tolerance(problem: Problem) -> float:
    """Return the allowed error. Sums in f16 round once for every 16 keys, and are offered up to 8,192."""
    return 1e-5 + 5e-8 * problem["keys"] if problem["keys"] <= 8192 else 1e-5


def inputs(problem: Problem) -> dict[str, Pooled]:
    queries, keys, values, columns = _pools(problem["head"])
    query_sequence, key_sequence = _sequences_of_heads(problem)
    key_rows = _key_sequences(problem["keys"])[key_sequence].ravel()
    return {
        "q": Pooled(queries, _query_sequences(problem["queries"])[query_sequence].ravel()),
        "k": Pooled(keys, key_rows),
        "v": Pooled(values, key_rows, columns),
    }


def reference(problem: Problem, given: Mapping[str, Pooled]) -> dict[str, Pooled]:
    queries = problem["queries"]
    outputs = _outputs(problem["head"], queries, problem["keys"], problem["causal"])
    query_sequence, key_sequence = _sequences_of_heads(problem)
    pair = np.repeat(key_sequence, problem["group"]) * outputs.shape[1] + query_sequence
    rows = (pair[:, None] * queries + np.arange(queries, dtype=np.int32)).ravel()
    return {"out": Pooled(outputs.reshape(-1, _POOL_COLUMNS), rows, given["v"].columns)}


@lru_cache(maxsize=4)
def _outputs(head: int, queries: int, keys: int, causal: int) -> NDArray[np.float64]:
    """Return the outputs, indexed by key sequence, query sequence, query and column of the pool."""
    pool_queries, pool_keys, pool_values = (each.astype(np.float64) for each in _pools(head)[:3])
    exponentials = np.exp(pool_queries @ pool_keys.T / np.sqrt(head))[_query_sequences(queries)]
    # How many keys all queries see. Under the mask, each of the last queries sees one more.
    common = max(keys - queries, 0) if causal else keys
    outputs = []
    for sequence in _key_sequences(keys):
        newly_visible = np.zeros((queries, _POOL_KEYS))
        newly_visible[np.arange(queries - (keys - common), queries), sequence[common:]] = 1
        weights = exponentials * (
            np.bincount(sequence[:common], minlength=_POOL_KEYS) + newly_visible.cumsum(axis=0)
        )
        totals = weights.sum(axis=-1, keepdims=True)
        outputs.append(weights @ pool_values / np.where(totals > 0, totals, 1))
    return np.array(outputs)


@cache
def _pools(head: int) -> tuple[NDArray[Any], ...]:
    """Return the pools of queries, keys and values, and the pool column behind each column of a value."""
    random = np.random.default_rng(head)
    # The scores' standard deviation. It ranges from nearly uniform attention to attention on a few keys.
    sharpness = np.linspace(0.5, 2.5, _POOL_QUERIES)[:, None]
    pools = (
        sharpness * random.standard_normal((_POOL_QUERIES, head)),
        random.standard_normal((_POOL_KEYS, head)),
        random.standard_normal((_POOL_KEYS, _POOL_COLUMNS)),
    )
    return *(each.astype(np.float16) for each in pools), _draw(head, _POOL_COLUMNS)


def _sequences_of_heads(problem: Problem) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the query sequence of each head, and the key sequence of each KV head."""
    heads = problem["kv_heads"] * problem["group"]
    return _draw(heads, len(_query_sequences(problem["queries"]))), _draw(problem["kv_heads"], _KEY_SEQUENCES)


def _query_sequences(queries: int) -> NDArray[np.int32]:
    """Return 2 to 17 sequences of pool indices: fewer for more queries, to keep the reference cheap."""
    count = min(max(1024 // queries, 2), 17)
    return _draw(count * queries, _POOL_QUERIES).reshape(count, queries)


@lru_cache(maxsize=4)
def _key_sequences(keys: int) -> NDArray[np.int32]:
    random = np.random.default_rng(keys)
    segment = np.arange(keys) * _SEGMENTS // keys
    places = segment * _SEGMENT_KEYS + random.integers(_SEGMENT_KEYS, size=(_KEY_SEQUENCES, keys))
    return np.array([random.permutation(_POOL_KEYS)[each] for each in places], np.int32)


def _draw(count: int, choices: int) -> NDArray[np.int32]:
    """Return `count` indices as shuffled passes, so that neighbours differ and no period repeats."""
    passes = np.tile(np.arange(choices, dtype=np.int32), (-(-count // choices), 1))
    return np.random.default_rng([count, choices]).permuted(passes, axis=1).ravel()[:count]
