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

// `to[i][j]` becomes `pool[rows[i]][columns[j]]`, for values of `size` bytes.
KERNEL(THREADS) gather(u8 *to, const u8 *pool, const int *rows, const int *columns,
                       i64 height, i64 width, i64 pool_width, i64 size) {
    const i64 strips = CEIL_DIV(width, THREADS);
    for (i64 strip = block_x(); strip < height * strips; strip += grid_x()) {
        const i64 i = strip / strips, j = strip % strips * THREADS + thread_x();
        if (j >= width) continue;
        const i64 at = i * width + j, from = rows[i] * pool_width + columns[j];
        if (size == 8) ((i64 *)to)[at] = ((const i64 *)pool)[from];
        else if (size == 4) ((u32 *)to)[at] = ((const u32 *)pool)[from];
        else for (int byte = 0; byte < size; byte++) to[at * size + byte] = pool[from * size + byte];
    }
}

enum Type { FLOAT16, FLOAT32, FLOAT64, INT32 };

DEVICE double value_at(const void *values, i64 at, i64 type) {
    if (type == FLOAT16) return half_to_float(((const u16 *)values)[at]);
    if (type == FLOAT32) return ((const float *)values)[at];
    return type == FLOAT64 ? ((const double *)values)[at] : ((const int *)values)[at];
}

// Compares `actual[i][j]` with `pool[rows[i]][columns[j]]`. Each block writes the sum and the largest of its
// squared errors; poison makes the sum NaN.
KERNEL(THREADS) compare(const void *actual, const double *pool, const int *rows, const int *columns,
                        i64 height, i64 width, i64 pool_width, i64 type, double *errors) {
    SHARED double sums[THREADS], peaks[THREADS];
    const i64 strips = CEIL_DIV(width, THREADS);
    double sum = 0, peak = 0;
    for (i64 strip = block_x(); strip < height * strips; strip += grid_x()) {
        const i64 i = strip / strips, j = strip % strips * THREADS + thread_x();
        if (j >= width) continue;
        const double error = value_at(actual, i * width + j, type) - pool[rows[i] * pool_width + columns[j]];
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
