// How tiled.cu fills shared memory on NVIDIA.

// Loads one step into shared memory. Rows and columns past the edge are clamped to the last one, and groups past the
// end of k get a scale of zero.
DEVICE void load_stage(Stage &stage, const Operands &in, int first_row, int first_column, int first_group) {
    constexpr int W_PASSES = CEIL_DIV(TILE_M * GROUPS, THREADS), X_PASSES = CEIL_DIV(TILE_N * GROUPS, THREADS);
    static_assert(THREADS % GROUPS == 0, "a thread keeps to one group of the step");
    const int groups = in.k / 32, j = thread_x() % GROUPS, g = MIN(first_group + j, groups - 1);
    const bool inside = first_group + j < groups;

    // The loads are issued before the barrier, so that they overlap with slower waves' arithmetic.
    Group weights[W_PASSES], activations[X_PASSES];
    UNROLL for (int pass = 0; pass < W_PASSES; pass++) {
        const int row = MIN((pass * THREADS + thread_x()) / GROUPS, TILE_M - 1);
        weights[pass] = decode_in_row(in.w + MIN(first_row + row, in.m - 1) * row_bytes(in.k), g);
    }
    UNROLL for (int pass = 0; pass < X_PASSES; pass++) {
        const int column = MIN((pass * THREADS + thread_x()) / GROUPS, TILE_N - 1);
        const i64 at = (i64)MIN(first_column + column, in.n - 1) * groups + g;
        load_aligned_words(activations[pass].q, in.q + 32 * at, 8);
        const Floats2 scale = in.scales[at];
        activations[pass].scale = scale.x;
        activations[pass].extra = scale.y;
    }
    barrier();
    UNROLL for (int pass = 0; pass < W_PASSES; pass++) {
        const int row = (pass * THREADS + thread_x()) / GROUPS;
        if (TILE_M * GROUPS % THREADS != 0 && row >= TILE_M) continue;
        store_row(stage.w + row * STRIDE + 8 * j, weights[pass].q);
        stage.w_scales[j][row] = {inside ? weights[pass].scale : 0, inside ? weights[pass].extra : 0};
    }
    UNROLL for (int pass = 0; pass < X_PASSES; pass++) {
        const int column = (pass * THREADS + thread_x()) / GROUPS;
        if (TILE_N * GROUPS % THREADS != 0 && column >= TILE_N) continue;
        store_row(stage.x + column * STRIDE + 8 * j, activations[pass].q);
        stage.x_scales[j][column] = {activations[pass].scale, activations[pass].extra};
    }
    barrier();
}
