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
# The head sizes of K for which ggml's GPU kernels need a smaller one of V.
_VALUE_SIZES = {192: 128, 320: 256, 576: 512}
# At this head size (DeepSeek's latent attention) those kernels read V from the start of K's rows.
_LATENT_SIZE = 576


def attention(blocks: Blocks, head_size: int, heads: int, kv_heads: int, kv: int, n: int) -> Case:
    keys, values, queries, mask, expected = _operands(blocks, head_size, heads, kv_heads, kv)
    value_shape = (_VALUE_SIZES.get(head_size, head_size), kv_heads, kv)
    cache = [Operand(blocks.type.name, (head_size, kv_heads, kv), keys)]
    if head_size == _LATENT_SIZE:
        node = partial(_latent_node, value_shape, blocks.type.size_bytes(head_size))
    else:
        cache.append(Operand(blocks.type.name, value_shape, values))
        node = partial(_node, head_size**-0.5)
    return Case(
        weights=tuple(cache),
        inputs=(
            Operand("f32", (head_size, heads, n), queries),
            Operand("f16", (kv, -(-n // _MASK_ROWS) * _MASK_ROWS), mask),
        ),
        node=node,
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


def _latent_node(shape: tuple[int, ...], row_bytes: int, context: Context, keys: int, *inputs: int) -> int:
    return _node(_LATENT_SIZE**-0.5, context, keys, context.row_starts(keys, shape, row_bytes), *inputs)


@lru_cache(maxsize=4)
def _operands(blocks: Blocks, head_size: int, heads: int, kv_heads: int, kv: int) -> tuple[NDArray[Any], ...]:
    random = np.random.default_rng([head_size, heads, kv_heads, kv, blocks.seed])
    data, rows = blocks.rows(_DISTINCT_ROWS, head_size)
    keys, values = random.integers(0, _DISTINCT_ROWS, (2, kv, kv_heads))
    values, value_size = keys if head_size == _LATENT_SIZE else values, _VALUE_SIZES.get(head_size, head_size)
    # This range gives scores a variance near 1.
    queries = random.uniform(-3, 3, (_QUERY_PERIOD, kv_heads, heads // kv_heads, head_size)).astype(
        np.float32
    )
    mask = np.where(random.random((_QUERY_PERIOD, kv)) < _HIDDEN_SHARE, -np.inf, 0).astype(np.float16)
    mask[:, 0] = 0
    expected = np.empty((*queries.shape[:-1], value_size), np.float32)
    for head in range(kv_heads):
        scores = queries[:, head].astype(np.float64).reshape(-1, head_size) @ rows[keys[:, head]].T
        shares = np.exp(scores * head_size**-0.5 + np.repeat(mask, heads // kv_heads, axis=0))
        mixed = shares @ rows[values[:, head], :value_size] / shares.sum(axis=1, keepdims=True)
        expected[:, head] = mixed.reshape(_QUERY_PERIOD, -1, value_size)
    value_data = data[values, : blocks.type.size_bytes(value_size)]
    return data[keys], value_data, queries, mask, expected.reshape(_QUERY_PERIOD, -1)
