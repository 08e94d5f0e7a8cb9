// Flash attention, forward.
//
// Tile:  a block takes TILE_ROWS query rows of one KV head through its split of the keys, TILE_KEYS keys at a step.
// Lanes: as METHOD_HEADER lays them out. It is vector.h, tile.h or matrix_cores.h.
// Archs: any GPU that has the method's instructions.
//
// METHOD_HEADER defines:
//
//   PARTS                               the number of thread groups that share a row, each with its own keys
//   LANE_ROWS, LANE_COLUMNS             the size of a thread's share of the output
//   part_of(), row_of(r), column_of(c)  the position of that share
//   ROW_LANES, ROW_STRIDE               how many lanes hold a row's scores, and how far apart they are
//   Sums                                the thread's accumulators, with scale(r, factor) and at(r, c)
//   Tiles                               the method's shared memory
//   LAUNCH_BOUNDS                       optionally, the arguments of __launch_bounds__
//   accumulate()                        the loop over the keys
#include "block.h"
#include "softmax.h"
#include METHOD_HEADER

// The epilogue passes the sums through shared memory, in f16 or f32 as they were accumulated. There the parts are
// merged, and rows are written with coalesced stores.
#if SUM_BITS == 16
typedef Halves8 SumChunk;
DEVICE u16 to_sum_type(float value) { return float_to_half(value); }
#else
typedef Floats8 SumChunk;
DEVICE float to_sum_type(float value) { return value; }
#endif

template <int COUNT> struct Parts {
    SumChunk sums[COUNT * TILE_ROWS * CHUNKS];
    SoftmaxState states[COUNT * TILE_ROWS];
};
template <> struct Parts<1> { SumChunk sums[TILE_ROWS * CHUNKS]; };

union Shared {
    Tiles tiles;
    Parts<PARTS> parts;
};
static_assert(sizeof(Shared) == SHARED_BYTES, "the plan miscounts the shared memory");

// When the keys are split, each split writes its rows to `partial` and `states`, and combine.cu merges them.
struct Outputs {
    Words4 *out;
    Floats8 *partial;
    SoftmaxState *states;
};

template <int COUNT>
DEVICE void epilogue(const Block &block, const Outputs &to, const Sums &sums, SoftmaxState (&states)[LANE_ROWS],
                     Parts<COUNT> &parts) {
    UNROLL for (int r = 0; r < LANE_ROWS; r++) {
        const u32 row = row_of(r);
        REDUCE_SUM(states[r].row_sum, ROW_LANES, ROW_STRIDE)
        const float inverse_sum = rcp_or_zero(states[r].row_sum);
        SumChunk *own = parts.sums + part_of() * TILE_ROWS * CHUNKS;
        UNROLL for (int c = 0; c < LANE_COLUMNS; c++) {
            const u32 column = column_of(c);
            own[swizzled(row, column / 8)].value[column % 8] = to_sum_type(sums.at(r, c) * inverse_sum);
        }
        if (column_of(0) == 0) {
            if constexpr (COUNT > 1) parts.states[part_of() * TILE_ROWS + row] = states[r];
            else if (block.splits > 1 && block.has_row(row)) to.states[block.partial_row(row)] = states[r];
        }
    }
    barrier();

    const u32 chunk = thread() % CHUNKS;
    for (u32 row = thread() / CHUNKS; row < TILE_ROWS && block.has_row(row); row += THREADS / CHUNKS) {
        const SumChunk *first = parts.sums + swizzled(row, chunk);
        Merger merger;
        if constexpr (COUNT > 1) merger.add_all(parts.states + row, TILE_ROWS, first, TILE_ROWS * CHUNKS, COUNT);
        const Floats8 values = COUNT > 1 ? merger.values() : to_floats(SumChunk(*first));
        if (block.splits == 1) {
            to.out[block.output_row(row) * CHUNKS + chunk] = to_halves(values);
        } else {
            to.partial[block.partial_row(row) * CHUNKS + chunk] = values;
            if (COUNT > 1 && chunk == 0) to.states[block.partial_row(row)] = merger.state;
        }
    }
}

#ifndef LAUNCH_BOUNDS
#define LAUNCH_BOUNDS THREADS
#endif

KERNEL(LAUNCH_BOUNDS) attend(const Words4 *__restrict__ q, const Words4 *__restrict__ k, const Words4 *__restrict__ v,
                             Words4 *out, Floats8 *partial, SoftmaxState *states,
                             u32 kv_heads, u32 group, u32 queries, int keys, int causal, int splits, int split_steps,
                             u32 interleaved_heads, u32 group_inverse, u32 group_shift) {
#if defined(__CUDACC__)  // NVIDIA allows only 48 KiB of static shared memory.
    extern __shared__ Words4 memory[];
    Shared &shared = *(Shared *)memory;
#else
    SHARED Shared shared;
#endif
    grid_launch_dependents();
    const Block block(
        {kv_heads, group, queries, keys, causal, splits, split_steps, interleaved_heads, group_inverse, group_shift},
        q, k, v);
    Sums sums = {};
    SoftmaxState lane_states[LANE_ROWS];
    UNROLL for (int r = 0; r < LANE_ROWS; r++) lane_states[r] = {MIN_SCORE, 0};
    accumulate(block, shared.tiles, sums, lane_states);
    barrier();
    epilogue(block, {out, partial, states}, sums, lane_states, shared.parts);
}
