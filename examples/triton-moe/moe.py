"""The expert layer of a mixture of experts, as an ordinary `@triton.autotune` kernel. It knows no tuner.

Each token goes to `top_k` of the experts, and is multiplied by each one's matrix. The (token, expert) pairs
are sorted by expert. A program computes BLOCK_M pairs of one expert by BLOCK_N outputs.
"""

import itertools

import torch
import triton
import triton.language as tl

MAX_EXPERTS = tl.constexpr(512)

CONFIGS = [
    triton.Config({"BLOCK_M": m, "BLOCK_N": n, "BLOCK_K": k, "GROUP_M": group}, warps, stages)
    for m, n, k, group, warps, stages in itertools.product(
        (16, 32, 64, 128), (32, 64, 128, 256), (64, 128, 256), (1, 16), (4, 8), (2, 3, 4)
    )
    # Tiles that are far too large for any card's shared memory. Some that remain do not fit either.
    if 2 * (m + n) * k * stages <= 288 * 1024
]


@triton.autotune(CONFIGS, key=["experts", "top_k", "n", "k", "tokens"])
# Triton would otherwise compile each configuration again for values of 1, and for multiples of 16.
@triton.jit(do_not_specialize=["experts", "top_k", "tokens"])
def moe_kernel(
    x, weights, out, pairs, starts, experts, top_k, n, k, tokens,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, GROUP_M: tl.constexpr,
):  # fmt: skip
    # Neighbouring programs take GROUP_M tiles of rows against the same weights, which are then in the cache.
    column_tiles = tl.cdiv(n, BLOCK_N)
    row_tiles = tl.num_programs(0) // column_tiles
    program = tl.program_id(0)
    row_tile, column_tile = tl.swizzle2d(
        program // column_tiles, program % column_tiles, row_tiles, column_tiles, GROUP_M
    )

    # Each expert's pairs are rounded up to whole tiles. The grid is an upper bound on their number.
    each = tl.arange(0, MAX_EXPERTS)
    counts = tl.load(starts + each + 1, each < experts, 0) - tl.load(starts + each, each < experts, 0)
    tiles = tl.cdiv(counts, BLOCK_M)
    is_earlier = tl.cumsum(tiles, 0) <= row_tile
    expert = tl.sum(is_earlier.to(tl.int32), 0)
    if expert >= experts:
        return
    first_tile = tl.sum(tl.where(is_earlier, tiles, 0), 0)
    rows = tl.load(starts + expert) + (row_tile - first_tile) * BLOCK_M + tl.arange(0, BLOCK_M)
    in_rows = rows < tl.load(starts + expert + 1)
    pair = tl.load(pairs + rows, in_rows, 0).to(tl.int64)

    columns, depth = column_tile * BLOCK_N + tl.arange(0, BLOCK_N), tl.arange(0, BLOCK_K)
    left = x + (pair // top_k)[:, None] * k + depth[None, :]
    right = weights + (expert.to(tl.int64) * n + columns % n)[None, :] * k + depth[:, None]
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for done in range(0, k, BLOCK_K):
        a = tl.load(left, in_rows[:, None] & (depth[None, :] < k - done), 0.0)
        b = tl.load(right, depth[:, None] < k - done, 0.0)
        sums = tl.dot(a, b, sums)
        left += BLOCK_K
        right += BLOCK_K
    inside = in_rows[:, None] & (columns[None, :] < n)
    tl.store(out + pair[:, None] * n + columns[None, :], sums.to(out.dtype.element_ty), inside)


def route(scores, top_k):
    """Return the pairs by expert, and where each expert's begin. Pair p is of token p // top_k."""
    chosen, pairs = scores.topk(top_k).indices.flatten().sort()
    starts = torch.searchsorted(chosen, torch.arange(scores.shape[1] + 1, device=scores.device))
    return pairs.int(), starts.int()


def moe(x, weights, pairs, starts):
    """Return out[tokens * top_k, n], given x[tokens, k], weights[experts, n, k] and the result of `route`."""
    (experts, n, k), tokens, count = weights.shape, x.shape[0], pairs.shape[0]
    out = x.new_empty(count, n)

    def grid(config):
        row_tiles = min(count, count // config["BLOCK_M"] + experts)
        return (row_tiles * ((n + config["BLOCK_N"] - 1) // config["BLOCK_N"]),)

    moe_kernel[grid](x, weights, out, pairs, starts, experts, count // tokens, n, k, tokens)
    return out
