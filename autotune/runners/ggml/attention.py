"""FLASH_ATTN_EXT, with tensors laid out token by token as llama.cpp lays them out.

Queries repeat with a prime period. Keys and values do not, or a kernel that skipped some would still average
to the right answer.
"""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.runners.ggml.blocks import Blocks
from autotune.runners.ggml.case import Case, Operand
from autotune.runners.ggml.memory import Context

_QUERY_PERIOD = 7
_DISTINCT_ROWS = 8191
# Some versions of ggml need the mask's rows padded to this.
_MASK_ROWS = 64
_HIDDEN_SHARE = 1 / 8
_PREC_F32 = 10


def attention(blocks: Blocks, head_size: int, heads: int, kv_heads: int, kv: int, n: int) -> Case:
    keys, values, queries, mask, expected = _operands(blocks, head_size, heads, kv_heads, kv)
    return Case(
        weights=tuple(Operand(blocks.type.name, (head_size, kv_heads, kv), each) for each in (keys, values)),
        inputs=(
            Operand("f32", (head_size, heads, n), queries),
            Operand("f16", (kv, -(-n // _MASK_ROWS) * _MASK_ROWS), mask),
        ),
        node=partial(_node, head_size**-0.5),
        expected=expected[:n],
        rows=n,
    )


def _node(scale: float, context: Context, keys: int, values: int, queries: int, mask: int) -> int:
    api = context.api
    by_head = [context.swap_middle_axes(each) for each in (queries, keys, values)]
    output = api.flash_attn_ext(context.handle, *by_head, mask, scale, 0, 0)
    # Newer builds deprecate the second function in favour of the first.
    (api.prec_set_acc if api.has("prec_set_acc") else api.flash_attn_ext_set_prec)(output, _PREC_F32)
    return int(output)


@lru_cache(maxsize=4)
def _operands(blocks: Blocks, head_size: int, heads: int, kv_heads: int, kv: int) -> tuple[NDArray[Any], ...]:
    random = np.random.default_rng([head_size, heads, kv_heads, kv, blocks.seed])
    data, rows = blocks.rows(_DISTINCT_ROWS, head_size)
    keys, values = random.integers(0, _DISTINCT_ROWS, (2, kv, kv_heads))
    # This range gives scores a variance near 1.
    queries = random.uniform(-3, 3, (_QUERY_PERIOD, kv_heads, heads // kv_heads, head_size)).astype(
        np.float32
    )
    mask = np.where(random.random((_QUERY_PERIOD, kv)) < _HIDDEN_SHARE, -np.inf, 0).astype(np.float16)
    mask[:, 0] = 0
    expected = np.empty_like(queries)
    for head in range(kv_heads):
        scores = queries[:, head].astype(np.float64).reshape(-1, head_size) @ rows[keys[:, head]].T
        shares = np.exp(scores * head_size**-0.5 + np.repeat(mask, heads // kv_heads, axis=0))
        mixed = shares @ rows[values[:, head]] / shares.sum(axis=1, keepdims=True)
        expected[:, head] = mixed.reshape(_QUERY_PERIOD, -1, head_size)
    return data[keys], data[values], queries, mask, expected.reshape(_QUERY_PERIOD, -1)
