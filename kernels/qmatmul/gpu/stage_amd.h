// How tiled.cu fills shared memory on AMD, which has no asynchronous copies. The next step's bytes are loaded into
// registers before this step's products, and are decoded and stored after them.
//
// Rows and columns past the edge are clamped to the last one, and groups past the end of k get a scale of zero.
#include "loads_amd.h"

constexpr int W_PASSES = CEIL_DIV(TILE_M * GROUPS, THREADS), X_PASSES = CEIL_DIV(TILE_N * GROUPS, THREADS);
static_assert(THREADS % GROUPS == 0, "a thread keeps to one group of the step");

struct Prefetched {
    RawGroup weights[W_PASSES];
    Group activations[X_PASSES];
};

// Returns thread_x() in a way that LLVM cannot hoist. Otherwise it computes every address that depends on the thread
// before the loops, and holds them all in registers that the prefetch needs.
DEVICE u32 unhoisted_thread() {
    u32 thread = thread_x();
    asm volatile("" : "+v"(thread));
    __builtin_assume(thread < THREADS);
    return thread;
}

// Returns the row or column of the tile that a thread loads in a pass.
DEVICE int index_in_pass(int pass, u32 thread) { return (pass * THREADS + thread) / GROUPS; }

DEVICE void prefetch(Prefetched &next, const Operands &in, int first_row, int first_column, int first_group) {
    const u32 thread = unhoisted_thread();
    const int groups = in.k / 32, g = MIN(first_group + (int)(thread % GROUPS), groups - 1);
    UNROLL for (int pass = 0; pass < W_PASSES; pass++) {
        const int row = MIN(first_row + MIN(index_in_pass(pass, thread), TILE_M - 1), in.m - 1);
        load_raw(next.weights[pass], in.w + row * row_bytes(in.k), g);
    }
    UNROLL for (int pass = 0; pass < X_PASSES; pass++) {
        const int column = MIN(first_column + MIN(index_in_pass(pass, thread), TILE_N - 1), in.n - 1);
        load_activations(next.activations[pass], in.q, in.scales, (i64)column * groups, g);
    }
}

// A barrier may wait for every load in flight, so the next prefetch must follow this function's second barrier.
DEVICE void store_stage(Stage &stage, Prefetched &next, const Operands &in, int first_group) {
    const u32 thread = unhoisted_thread();
    const int groups = in.k / 32, j = thread % GROUPS;
    const bool inside = first_group + j < groups;
    Group weights[W_PASSES];
    decode_raw(weights, next.weights, MIN(first_group + j, groups - 1));
    barrier();
    UNROLL for (int pass = 0; pass < W_PASSES; pass++) {
        const int row = index_in_pass(pass, thread);
        if (TILE_M * GROUPS % THREADS != 0 && row >= TILE_M) continue;
        store_row(stage.w + row * STRIDE + 8 * j, weights[pass].q);
        stage.w_scales[j][row] = {inside ? weights[pass].scale : 0, inside ? weights[pass].extra : 0};
    }
    UNROLL for (int pass = 0; pass < X_PASSES; pass++) {
        const int column = index_in_pass(pass, thread);
        if (TILE_N * GROUPS % THREADS != 0 && column >= TILE_N) continue;
        store_row(stage.x + column * STRIDE + 8 * j, next.activations[pass].q);
        stage.x_scales[j][column] = {next.activations[pass].scale, next.activations[pass].extra};
    }
    barrier();
}
