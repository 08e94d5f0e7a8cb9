// Mat-vec with dot4, for up to 8 columns at a time. Any GPU arch, in either wave size.
//
// A block has 4 waves. SPLIT of them share ROWS rows and COLUMNS columns, and each of their lanes takes every
// (SPLIT * WAVE)th group of 32 along k.
#include "../types/weights.h"

constexpr int WAVES = 4, TEAMS = WAVES / SPLIT;

DEVICE float group_product(const Group &w, const u32 *x, Floats2 x_scale) {
    int first = 0;
    UNROLL for (int i = 0; i < 4; i++) first = dot4(w.q[i], x[i], first);
    int second = SCALING == TWO_SCALES ? 0 : first;
    UNROLL for (int i = 4; i < 8; i++) second = dot4(w.q[i], x[i], second);
    if (SCALING == TWO_SCALES) return x_scale.x * (w.scale * first + w.extra * second);
    const float product = x_scale.x * w.scale * second;
    return SCALING == SCALE_AND_OFFSET ? product - w.extra * x_scale.y : product;
}

KERNEL(WAVES * WAVE) matvec(const u8 *__restrict__ w, const u8 *__restrict__ q,
                            const Floats2 *__restrict__ scales, float *__restrict__ y, int m, int k, int n) {
    SHARED float partial[WAVES][COLUMNS][ROWS];
    const int wave = thread_x() / WAVE, groups = k / 32;
    const int block_row = block_x() * TEAMS * ROWS, first_row = block_row + wave / SPLIT * ROWS;
    const int first_column = block_y() * COLUMNS;

    // Rows and columns past the edge repeat the last one, and are not written.
    float sum[COLUMNS][ROWS] = {};
    for (int g = thread_x() % (SPLIT * WAVE); g < groups; g += SPLIT * WAVE) {
        Group weights[ROWS];
        UNROLL for (int r = 0; r < ROWS; r++) {
            weights[r] = decode_in_row(w + MIN(first_row + r, m - 1) * row_bytes(k), g);
        }
        UNROLL for (int c = 0; c < COLUMNS; c++) {
            const i64 at = (i64)MIN(first_column + c, n - 1) * groups + g;
            u32 x[8];
            load_aligned_words(x, q + 32 * at, 8);
            const Floats2 x_scale = scales[at];
            UNROLL for (int r = 0; r < ROWS; r++) sum[c][r] += group_product(weights[r], x, x_scale);
        }
    }

    UNROLL for (int c = 0; c < COLUMNS; c++) {
        UNROLL for (int r = 0; r < ROWS; r++) {
            const float total = wave_sum(sum[c][r]);
            if (thread_x() % WAVE == 0) partial[wave][c][r] = total;
        }
    }
    barrier();
    for (int at = thread_x(); at < COLUMNS * TEAMS * ROWS; at += WAVES * WAVE) {
        const int row = at % (TEAMS * ROWS), c = at / (TEAMS * ROWS);
        float total = 0;
        UNROLL for (int s = 0; s < SPLIT; s++) total += partial[row / ROWS * SPLIT + s][c][row % ROWS];
        if (block_row + row < m && first_column + c < n) y[(i64)(first_column + c) * m + block_row + row] = total;
    }
}
