// The measurement's own kernels: they keep large operands on the device. Any GPU arch; 256 threads a block.
#include "portability.h"

constexpr int THREADS = 256;

// Reads rather than writes, so that no dirty line is left to be written back inside the timed region.
KERNEL(THREADS) evict(const Words4 *memory, i64 count, u32 *sink) {
    u32 seen = 0;
    for (i64 i = (i64)block_x() * THREADS + thread_x(); i < count; i += (i64)grid_x() * THREADS) {
        const Words4 four = memory[i];
        seen |= four.word[0] | four.word[1] | four.word[2] | four.word[3];
    }
    if (seen) *sink = seen;
}

// Row `i` of `to` becomes row `rows[i]` of `pool`. One block a row.
KERNEL(THREADS) expand(u8 *to, const u8 *pool, const int *rows, i64 row_bytes) {
    const u8 *from = pool + rows[block_x()] * row_bytes;
    to += block_x() * row_bytes;
    if (row_bytes % 16 == 0) {
        for (i64 i = thread_x(); i < row_bytes / 16; i += THREADS) ((Words4 *)to)[i] = ((const Words4 *)from)[i];
    } else {
        for (i64 i = thread_x(); i < row_bytes; i += THREADS) to[i] = from[i];
    }
}

// Compares `actual[i][j]` with `pool[rows[i]][columns[j]]`. Each block writes the sum and the largest of its
// squared errors; poison makes the sum NaN.
KERNEL(THREADS) compare(const float *actual, const double *pool, const int *rows, const int *columns,
                        i64 height, i64 width, i64 pool_width, double *errors) {
    SHARED double sums[THREADS], peaks[THREADS];
    const i64 strips = CEIL_DIV(width, THREADS);
    double sum = 0, peak = 0;
    for (i64 strip = block_x(); strip < height * strips; strip += grid_x()) {
        const i64 i = strip / strips, j = strip % strips * THREADS + thread_x();
        if (j >= width) continue;
        const double error = actual[i * width + j] - pool[rows[i] * pool_width + columns[j]];
        sum += error * error;
        peak = MAX(peak, error * error);
    }
    sums[thread_x()] = sum;
    peaks[thread_x()] = peak;
    barrier();
    if (thread_x() != 0) return;
    for (int i = 1; i < THREADS; i++) {
        sum += sums[i];
        peak = MAX(peak, peaks[i]);
    }
    errors[2 * block_x()] = sum;
    errors[2 * block_x() + 1] = peak;
}
