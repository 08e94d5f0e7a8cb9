// Mat-vec with dot4, for up to 8 columns at a time.
//
// Tile:  a block has 4 waves. A row group of SPLIT waves computes ROWS rows by COLUMNS columns.
// Lanes: at each step, every lane of a row group takes one group of 32 along k, in all its rows and columns.
// Archs: any GPU, in either wave size. AMD has its own loop, in matvec_amd.h.
//
// On NVIDIA with STAGES, the weights are first copied to a ring buffer in shared memory. The copies are wide and
// aligned whatever the type's layout, and run STAGES steps ahead.
#include "../types/weights.h"
#include "../element.h"

// The lanes that the kernel treats as a wave. With HALF_WAVES, a wave of 64 works as two of 32 on different rows, so
// that rows of only 32 groups still fill it.
#if HALF_WAVES
#define SUBGROUP 32
#define subgroup_sum lanes_sum<32>
#else
#define SUBGROUP WAVE
#define subgroup_sum wave_sum
#endif

constexpr int WAVES = 4, ROW_GROUPS = WAVES / SPLIT, LANES = SPLIT * SUBGROUP;
constexpr int STEP_BYTES = LANES / BLOCK_GROUPS * BLOCK_BYTES;
// The 16-byte chunks that cover one row's bytes of a step, at any alignment.
constexpr int ROW_CHUNKS = CEIL_DIV(STEP_BYTES + 15, 16);
constexpr int DEPTH = MAX(1, MIN(STAGES, 44 * 1024 / (ROW_GROUPS * ROWS * ROW_CHUNKS * 16)));

typedef Words4 StagedRows[STAGES ? ROWS : 1][STAGES ? ROW_CHUNKS : 1];

// The start of each of a row group's rows, and the end of the matrix. Rows past the edge are clamped to the last one.
struct Rows {
    const u8 *start[ROWS], *end;
    int bytes;
};

DEVICE int misalignment(const u8 *address) { return (int)(i64)address & 15; }

DEVICE void start_row_copies(StagedRows &staged, const Rows &rows, int step, int lane) {
    const int offset = step * STEP_BYTES, bytes = MIN(STEP_BYTES, rows.bytes - offset);
    // The 16-byte copies may read past the step's bytes, but never past the end of the matrix.
    const bool near_end = rows.start[ROWS - 1] + offset + bytes + 15 > rows.end;
    UNROLL for (int r = 0; r < ROWS; r++) {
        const int skew = misalignment(rows.start[r] + offset);
        const u8 *from = rows.start[r] + offset - skew;
        UNROLL for (int pass = 0; pass < CEIL_DIV(ROW_CHUNKS, LANES); pass++) {
            const int at = pass * LANES + lane, whole = near_end ? (skew + bytes) & ~15 : skew + bytes;
            if (16 * at < whole) cp_async(&staged[r][at], from + 16 * at, 16);
        }
    }
    if (!near_end) return;
    UNROLL for (int r = 0; r < ROWS; r++) {
        const int skew = misalignment(rows.start[r] + offset), at = ((skew + bytes) & ~15) + lane;
        if (at < skew + bytes) ((u8 *)staged[r])[at] = rows.start[r][offset - skew + at];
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

#if defined(__AMDGCN__)
#include "matvec_amd.h"
#endif

KERNEL(WAVES * SUBGROUP) matvec(const u8 *__restrict__ w, const u8 *q, const Floats2 *scales, Element *y, int m, int k,
                                int n) {
    SHARED StagedRows ring[DEPTH][ROW_GROUPS];
    SHARED float partial[WAVES][COLUMNS][ROWS];
    const int wave = thread_x() / SUBGROUP, row_group = wave / SPLIT, lane = thread_x() % LANES;
    const int groups = k / 32, steps = CEIL_DIV(groups, LANES);
    const int block_row = block_x() * ROW_GROUPS * ROWS, first_column = block_y() * COLUMNS;
    Rows rows;
    rows.bytes = (int)row_bytes(k);
    rows.end = w + (i64)m * rows.bytes;
    UNROLL for (int r = 0; r < ROWS; r++)
        rows.start[r] = w + (i64)MIN(block_row + row_group * ROWS + r, m - 1) * rows.bytes;

#if defined(__AMDGCN__)
    static_assert(!STAGES, "staging needs NVIDIA's asynchronous copies");
    float sum[COLUMNS][ROWS] = {};
    accumulate(sum, rows, q, scales, n, first_column, groups, lane);
#else
    if (STAGES) {
        UNROLL for (int step = 0; step < DEPTH; step++) {
            if (step < steps) start_row_copies(ring[step][row_group], rows, step, lane);
            cp_async_commit();
        }
    }
    float sum[COLUMNS][ROWS] = {};
    _Pragma("unroll 1") for (int step = 0; step < steps; step++) {
        const int g = step * LANES + lane;
        StagedRows &staged = ring[step % DEPTH][row_group];
        Group weights[ROWS];
        if (STAGES) {
            cp_async_wait<DEPTH - 1>();
            barrier();
        }
        if (g < groups) {
            UNROLL for (int r = 0; r < ROWS; r++) {
                const int skew = misalignment(rows.start[r] + step * STEP_BYTES);
                weights[r] = STAGES ? decode_in_row((const u8 *)staged[r] + skew, lane)
                    : decode_in_row(rows.start[r], g);
            }
        }
        if (STAGES) {
            if (step + DEPTH < steps) {
                barrier();
                start_row_copies(staged, rows, step + DEPTH, lane);
            }
            cp_async_commit();
        }
        // The activations are not needed before this point, so the first weights load while they are being quantised.
        if (step == 0) grid_dependency_wait();
        if (g >= groups) continue;
        UNROLL for (int c = 0; c < COLUMNS; c++) {
            const i64 at = (i64)MIN(first_column + c, n - 1) * groups + g;
            u32 x[8];
            load_aligned_words(x, q + 32 * at, 8);
            const Floats2 x_scale = scales[at];
            UNROLL for (int r = 0; r < ROWS; r++) sum[c][r] = add_group(sum[c][r], weights[r], x, x_scale);
        }
    }
#endif

    UNROLL for (int c = 0; c < COLUMNS; c++) {
        UNROLL for (int r = 0; r < ROWS; r++) {
            const float total = subgroup_sum(sum[c][r]);
            if (thread_x() % SUBGROUP == 0) partial[wave][c][r] = total;
        }
    }
    barrier();
    for (int at = thread_x(); at < COLUMNS * ROW_GROUPS * ROWS; at += WAVES * SUBGROUP) {
        const int row = at % (ROW_GROUPS * ROWS), c = at / (ROW_GROUPS * ROWS);
        float total = 0;
        UNROLL for (int s = 0; s < SPLIT; s++) total += partial[row / ROWS * SPLIT + s][c][row % ROWS];
        if (block_row + row < m && first_column + c < n)
            y[(i64)(first_column + c) * m + block_row + row] = to_element(total);
    }
}
