// The tiled int8 product, with plain tiling or stream-k.
//
// Tile:  a block computes TILE_M x TILE_N outputs, TILE_K of k at a step, with a WAVES_M x WAVES_N grid of waves.
// Lanes: a thread decodes whole groups of 32 weights to signed bytes in shared memory. In the product, the lanes are
//        laid out as OPERATION_HEADER says. Scales are applied in float after every 32 of k.
// Archs: any GPU that has the tile operation.
//
// OPERATION_HEADER defines the tile operation, a wave's OP_M x OP_N x 32 product of signed bytes:
//
//   load_a, load_b         load a lane's fragments from rows of 8 words that are `stride` words apart
//   mma                    adds the product to a lane's OP_SUMS sums
//   mma_half               does the same for the first or the second 16 of k
//   sum_row, sum_column    give the position of a lane's sum in the tile
//   UNROLL_GROUPS          on AMD, optionally: unrolls the loop over a step's groups
#include "../types/weights.h"
#include "../element.h"
#include "stream_k.h"
#include OPERATION_HEADER

constexpr int THREADS = WAVES_M * WAVES_N * WAVE;
constexpr int GROUPS = TILE_K / 32;
constexpr int STRIDE = TILE_K / 4 + 4;  // in words; the padding spreads 8 rows over all banks
constexpr int OPS_M = TILE_M / WAVES_M / OP_M, OPS_N = TILE_N / WAVES_N / OP_N;
static_assert(OPS_M * OP_M * WAVES_M == TILE_M && OPS_N * OP_N * WAVES_N == TILE_N, "waves must divide the tile");

struct alignas(16) Stage {
    u32 w[TILE_M * STRIDE], x[TILE_N * STRIDE];
    Floats2 w_scales[GROUPS][TILE_M + 2], x_scales[GROUPS][TILE_N + 2];
};

struct Operands {
    const u8 *__restrict__ w;
    const u8 *q;
    const Floats2 *scales;
    int m, k, n;
};

typedef float Sums[OPS_M][OPS_N][OP_SUMS];

DEVICE void store_row(u32 *row_words, const u32 *q) {
    UNROLL for (int i = 0; i < 8; i += 4) *(Words4 *)(row_words + i) = {{q[i], q[i + 1], q[i + 2], q[i + 3]}};
}

#if defined(__AMDGCN__)
#include "stage_amd.h"
#else
#include "stage_cuda.h"
#endif

#if defined(__AMDGCN__) && defined(UNROLL_GROUPS)
#define GROUP_LOOP UNROLL
#else
#define GROUP_LOOP _Pragma("unroll 1")
#endif

DEVICE void accumulate(Sums &sums, const Stage &stage, int wave_row, int wave_column, int lane) {
    GROUP_LOOP for (int j = 0; j < GROUPS; j++) {
        FragmentA a[OPS_M];
        Floats2 w_scales[OPS_M][OP_SUMS];
        UNROLL for (int r = 0; r < OPS_M; r++) {
            const int row = wave_row + r * OP_M;
            a[r] = load_a(stage.w + row * STRIDE + 8 * j, STRIDE, lane);
            UNROLL for (int i = 0; i < OP_SUMS; i++) w_scales[r][i] = stage.w_scales[j][row + sum_row(lane, i)];
        }
        UNROLL for (int c = 0; c < OPS_N; c++) {
            const int column = wave_column + c * OP_N;
            const FragmentB b = load_b(stage.x + column * STRIDE + 8 * j, STRIDE, lane);
            UNROLL for (int r = 0; r < OPS_M; r++) {
                int first[OP_SUMS] = {}, second[OP_SUMS] = {};
                if (SCALING == TWO_SCALES) {
                    mma_half(a[r], b, 0, first);
                    mma_half(a[r], b, 1, second);
                } else {
                    mma(a[r], b, first);
                }
                UNROLL for (int i = 0; i < OP_SUMS; i++) {
                    const Floats2 w = w_scales[r][i], x = stage.x_scales[j][column + sum_column(lane, i)];
                    sums[r][c][i] = add_scaled(sums[r][c][i], first[i], second[i], w.x, w.y, x.x, x.y);
                }
            }
        }
    }
}

KERNEL(THREADS) tiled(const u8 *__restrict__ w, const u8 *q, const Floats2 *scales, Element *y, float *partial,
                      int m, int k, int n) {
    SHARED Stage stage;
    const Operands in = {w, q, scales, m, k, n};
    const int lane = thread_x() % WAVE, wave = thread_x() / WAVE;
    const int wave_row = wave % WAVES_M * OPS_M * OP_M, wave_column = wave / WAVES_M * OPS_N * OP_N;
    const int tiles_n = CEIL_DIV(n, TILE_N), tile_steps = CEIL_DIV(k, TILE_K);

    // Consecutive tiles share their weights, so that these are read from memory only once.
    int tile = block_x(), step = 0, steps_left = tile_steps;
    if (STREAM_K) {
        const i64 steps = (i64)CEIL_DIV(m, TILE_M) * tiles_n * tile_steps;
        const i64 begin = first_step_of(block_x(), grid_x(), steps);
        tile = (int)(begin / tile_steps);
        step = (int)(begin - (i64)tile * tile_steps);
        steps_left = (int)(first_step_of(block_x() + 1, grid_x(), steps) - begin);
    }
    grid_dependency_wait();
    grid_launch_dependents();
    do {
        const int first_row = tile / tiles_n * TILE_M, first_column = tile % tiles_n * TILE_N;
        const int end = MIN(tile_steps, step + steps_left);
        steps_left -= end - step;
        Sums sums = {};
#if defined(__AMDGCN__)
        // Each iteration loads one step while it multiplies the step before. Loads that stayed in flight from one
        // iteration to the next would make LLVM copy their registers, and so wait for them at once.
        for (const int begin = step;; step++) {
            Prefetched next;
            if (step < end) prefetch(next, in, first_row, first_column, step * GROUPS);
            if (step > begin) accumulate(sums, stage, wave_row, wave_column, lane);
            if (step == end) break;
            store_stage(stage, next, in, step * GROUPS);
        }
        const int lane = unhoisted_thread() % WAVE;  // for the stores below
#else
        for (; step < end; step++) {
            load_stage(stage, in, first_row, first_column, step * GROUPS);
            accumulate(sums, stage, wave_row, wave_column, lane);
        }
#endif

        const bool finished = !STREAM_K || end == tile_steps;
#if ELEMENT == FLOAT32
        float *to = finished ? y + (i64)first_column * m + first_row : partial + (i64)block_x() * TILE_M * TILE_N;
        const i64 stride = finished ? m : TILE_M;
#else
        // Only whole sums are rounded to 16 bits. The end of a tile that another block began is a partial tile too.
        const i64 steps = (i64)CEIL_DIV(m, TILE_M) * tiles_n * tile_steps;
        const bool began = !STREAM_K || (i64)tile * tile_steps >= first_step_of(block_x(), grid_x(), steps);
        Element *out = y + (i64)first_column * m + first_row;
        float *to = partial + (i64)(block_x() + (finished ? grid_x() : 0)) * TILE_M * TILE_N;
#endif
        UNROLL for (int c = 0; c < OPS_N; c++) {
            UNROLL for (int r = 0; r < OPS_M; r++) {
                UNROLL for (int i = 0; i < OP_SUMS; i++) {
                    const int row = wave_row + r * OP_M + sum_row(lane, i);
                    const int column = wave_column + c * OP_N + sum_column(lane, i);
#if ELEMENT == FLOAT32
                    if (first_row + row < m && first_column + column < n) to[column * stride + row] = sums[r][c][i];
#else
                    if (first_row + row >= m || first_column + column >= n) continue;
                    if (began && finished) out[(i64)column * m + row] = to_element(sums[r][c][i]);
                    else to[column * TILE_M + row] = sums[r][c][i];
#endif
                }
            }
        }
        tile++;
        step = 0;
    } while (STREAM_K && steps_left > 0);
}
