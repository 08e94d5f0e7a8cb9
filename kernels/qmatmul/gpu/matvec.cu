// Mat-vec with dot4, for up to 8 columns at a time. Any GPU arch, in either wave size.
//
// A block has 4 waves. A team of SPLIT of them shares ROWS rows and COLUMNS columns, and at each step every lane
// of the team takes one group of 32 along k. With STAGES, the weights' bytes first pass through a ring in shared
// memory: the copies are wide and aligned whatever the type's layout, and run that many steps ahead.
#include "../types/weights.h"

constexpr int WAVES = 4, TEAMS = WAVES / SPLIT, LANES = SPLIT * WAVE;
constexpr int STEP_BYTES = LANES / BLOCK_GROUPS * BLOCK_BYTES;
constexpr int LINE = CEIL_DIV(STEP_BYTES + 15, 16);  // a step's bytes of one row, from the aligned address below
constexpr int DEPTH = MAX(1, MIN(STAGES, 44 * 1024 / (TEAMS * ROWS * LINE * 16)));

typedef Words4 Lines[STAGES ? ROWS : 1][STAGES ? LINE : 1];

// Where a team's rows start, and where the matrix ends. Rows past the edge repeat the last one.
struct Rows {
    const u8 *start[ROWS], *end;
    int bytes;
};

DEVICE int skew_of(const u8 *address) { return (int)(i64)address & 15; }

DEVICE void request(Lines &lines, const Rows &rows, int step, int lane) {
    const int offset = step * STEP_BYTES, bytes = MIN(STEP_BYTES, rows.bytes - offset);
    // The wide copies may pass the bytes asked for, but never the end of the matrix.
    const bool near_end = rows.start[ROWS - 1] + offset + bytes + 15 > rows.end;
    UNROLL for (int r = 0; r < ROWS; r++) {
        const int skew = skew_of(rows.start[r] + offset);
        const u8 *from = rows.start[r] + offset - skew;
        UNROLL for (int pass = 0; pass < CEIL_DIV(LINE, LANES); pass++) {
            const int at = pass * LANES + lane, whole = near_end ? (skew + bytes) & ~15 : skew + bytes;
            if (16 * at < whole) start_copy(&lines[r][at], from + 16 * at, 16);
        }
    }
    if (!near_end) return;
    UNROLL for (int r = 0; r < ROWS; r++) {
        const int skew = skew_of(rows.start[r] + offset), at = ((skew + bytes) & ~15) + lane;
        if (at < skew + bytes) ((u8 *)lines[r])[at] = rows.start[r][offset - skew + at];
    }
}

DEVICE float add_group(float sum, const Group &w, const u32 *x, Floats2 x_scale) {
    int halves[2] = {};
    UNROLL for (int i = 0; i < 8; i++) {
        int &half = halves[SCALING == TWO_SCALES ? i / 4 : 0];
        half = dot4(w.q[i], x[i], half);
    }
    return add_scaled(sum, halves[0], halves[1], w.scale, w.extra, x_scale.x, x_scale.y);
}

KERNEL(WAVES * WAVE) matvec(const u8 *__restrict__ w, const u8 *q, const Floats2 *scales, float *y, int m, int k,
                            int n) {
    SHARED Lines ring[DEPTH][TEAMS];
    SHARED float partial[WAVES][COLUMNS][ROWS];
    const int wave = thread_x() / WAVE, team = wave / SPLIT, lane = thread_x() % LANES;
    const int groups = k / 32, steps = CEIL_DIV(groups, LANES);
    const int block_row = block_x() * TEAMS * ROWS, first_column = block_y() * COLUMNS;
    Rows rows;
    rows.bytes = (int)row_bytes(k);
    rows.end = w + (i64)m * rows.bytes;
    UNROLL for (int r = 0; r < ROWS; r++) rows.start[r] = w + (i64)MIN(block_row + team * ROWS + r, m - 1) * rows.bytes;

    if (STAGES) {
        UNROLL for (int step = 0; step < DEPTH; step++) {
            if (step < steps) request(ring[step][team], rows, step, lane);
            end_batch();
        }
    }
    float sum[COLUMNS][ROWS] = {};
    _Pragma("unroll 1") for (int step = 0; step < steps; step++) {
        const int g = step * LANES + lane;
        Lines &lines = ring[step % DEPTH][team];
        Group weights[ROWS];
        if (STAGES) {
            await_batches<DEPTH - 1>();
            barrier();
        }
        if (g < groups) {
            UNROLL for (int r = 0; r < ROWS; r++) {
                const int skew = skew_of(rows.start[r] + step * STEP_BYTES);
                weights[r] = STAGES ? decode_in_row((const u8 *)lines[r] + skew, lane) : decode_in_row(rows.start[r], g);
            }
        }
        if (STAGES) {
            if (step + DEPTH < steps) {
                barrier();
                request(lines, rows, step + DEPTH, lane);
            }
            end_batch();
        }
        // Only now are the activations needed, so the first weights are fetched while they are being quantised.
        if (step == 0) wait_for_previous();
        if (g >= groups) continue;
        UNROLL for (int c = 0; c < COLUMNS; c++) {
            const i64 at = (i64)MIN(first_column + c, n - 1) * groups + g;
            u32 x[8];
            load_aligned_words(x, q + 32 * at, 8);
            const Floats2 x_scale = scales[at];
            UNROLL for (int r = 0; r < ROWS; r++) sum[c][r] = add_group(sum[c][r], weights[r], x, x_scale);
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
