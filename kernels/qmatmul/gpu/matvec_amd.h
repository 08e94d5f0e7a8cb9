// The loop of matvec.cu on AMD. A step issues all its rows' loads and its first columns' before it waits for any.
// Left alone, LLVM saves registers by decoding one row before it loads the next, and waits for memory each time.
#include "loads_amd.h"

// How many columns of activations are in flight or in registers at a time. More rows leave fewer registers for
// them, and give each column more arithmetic to hide a load behind.
constexpr int COLUMNS_AHEAD = MIN(COLUMNS, ROWS > 2 ? 2 : 4);

DEVICE void accumulate(float (&sum)[COLUMNS][ROWS], const Rows &rows, const u8 *q, const Floats2 *scales, int n,
                       int first_column, int groups, int lane) {
    _Pragma("unroll 1") for (int g = lane; g < groups; g += LANES) {
        RawGroup raw[ROWS];
        Group x[COLUMNS];
        const auto load_column = [&](int c) {
            load_activations(x[c], q, scales, (i64)MIN(first_column + c, n - 1) * groups, g);
        };
        UNROLL for (int r = 0; r < ROWS; r++) load_raw(raw[r], rows.start[r], g);
        UNROLL for (int c = 0; c < COLUMNS_AHEAD; c++) load_column(c);
        __builtin_amdgcn_sched_barrier(0);

        Group weights[ROWS];
        decode_raw(weights, raw, g);
        UNROLL for (int c = 0; c < COLUMNS; c++) {
            UNROLL for (int r = 0; r < ROWS; r++) {
                sum[c][r] = add_group(sum[c][r], weights[r], x[c].q, {x[c].scale, x[c].extra});
            }
            if (c + COLUMNS_AHEAD < COLUMNS) {
                load_column(c + COLUMNS_AHEAD);
                __builtin_amdgcn_sched_barrier(0);
            }
        }
    }
}
