// Flash attention on any GPU. A block takes TILE_ROWS rows of one KV head through its share of the keys,
// TILE_KEYS at a time. METHOD_HEADER supplies the arithmetic:
//
//   PARTS                               how many groups of threads share each row, each with other keys
//   LANE_ROWS, LANE_COLUMNS             the size of a thread's share of the output
//   part_of(), row_of(r), column_of(c)  where that share lies
//   ROW_LANES, ROW_STRIDE               the lanes that hold a row's other scores
//   Sums                                the share, with scale(r, factor) and at(r, c)
//   Tiles                               its shared memory
//   BOUNDS                              optionally, the launch bounds
//   accumulate()                        the loop over the keys
#include "block.h"
#include "softmax.h"
#include METHOD_HEADER

// The sums leave through shared memory in their own type, to be merged and written in whole lines.
#if SUM_BITS == 16
typedef Halves8 SumChunk;
DEVICE u16 narrowed(float value) { return float_to_half(value); }
#else
typedef Floats8 SumChunk;
DEVICE float narrowed(float value) { return value; }
#endif

template <int COUNT> struct Parts {
    SumChunk sums[COUNT * TILE_ROWS * CHUNKS];
    Weight weights[COUNT * TILE_ROWS];
};
template <> struct Parts<1> { SumChunk sums[TILE_ROWS * CHUNKS]; };

union Shared {
    Tiles tiles;
    Parts<PARTS> parts;
};
static_assert(sizeof(Shared) == SHARED_BYTES, "the plan miscounts the shared memory");

// With split keys, each split's rows go to `partial` and `weights` for combine.cu.
struct Outputs {
    Words4 *out;
    Floats8 *partial;
    Weight *weights;
};

template <int COUNT>
DEVICE void finish(const Block &block, const Outputs &to, const Sums &sums, Weight (&weights)[LANE_ROWS],
                   Parts<COUNT> &parts) {
    UNROLL for (int r = 0; r < LANE_ROWS; r++) {
        const u32 row = row_of(r);
        UNROLL for (int lanes = 1; lanes < ROW_LANES; lanes *= 2) {
            weights[r].total += lane_xor(weights[r].total, lanes * ROW_STRIDE);
        }
        const float share = reciprocal(weights[r].total);
        SumChunk *own = parts.sums + part_of() * TILE_ROWS * CHUNKS;
        UNROLL for (int c = 0; c < LANE_COLUMNS; c++) {
            const u32 column = column_of(c);
            own[swizzled(row, column / 8)].value[column % 8] = narrowed(sums.at(r, c) * share);
        }
        if (column_of(0) == 0) {
            if constexpr (COUNT > 1) parts.weights[part_of() * TILE_ROWS + row] = weights[r];
            else if (block.splits > 1 && block.has(row)) to.weights[block.split_line(row)] = weights[r];
        }
    }
    barrier();

    const u32 chunk = thread() % CHUNKS;
    for (u32 row = thread() / CHUNKS; row < TILE_ROWS && block.has(row); row += THREADS / CHUNKS) {
        const SumChunk *first = parts.sums + swizzled(row, chunk);
        Mean mean;
        if constexpr (COUNT > 1) mean.add_all(parts.weights + row, TILE_ROWS, first, TILE_ROWS * CHUNKS, COUNT);
        const Floats8 values = COUNT > 1 ? mean.values() : widened(SumChunk(*first));
        if (block.splits == 1) {
            to.out[block.line(row) * CHUNKS + chunk] = packed(values);
        } else {
            to.partial[block.split_line(row) * CHUNKS + chunk] = values;
            if (COUNT > 1 && chunk == 0) to.weights[block.split_line(row)] = mean.weight;
        }
    }
}

#ifndef BOUNDS
#define BOUNDS THREADS
#endif

KERNEL(BOUNDS) attend(const Words4 *__restrict__ q, const Words4 *__restrict__ k, const Words4 *__restrict__ v,
                      Words4 *out, Floats8 *partial, Weight *weights,
                      u32 kv_heads, u32 group, u32 queries, int keys, int causal, int splits, int split_steps,
                      u32 together, u32 group_inverse, u32 group_shift) {
#if defined(__CUDACC__)  // NVIDIA allows only 48 KiB to be static.
    extern __shared__ Words4 memory[];
    Shared &shared = *(Shared *)memory;
#else
    SHARED Shared shared;
#endif
    let_next_start();
    const Block block(
        {kv_heads, group, queries, keys, causal, splits, split_steps, together, group_inverse, group_shift}, q, k, v);
    Sums sums = {};
    Weight lane_weights[LANE_ROWS];
    UNROLL for (int r = 0; r < LANE_ROWS; r++) lane_weights[r] = {NO_SCORE, 0};
    accumulate(block, shared.tiles, sums, lane_weights);
    barrier();
    finish(block, {out, partial, weights}, sums, lane_weights, shared.parts);
}
