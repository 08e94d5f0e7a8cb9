// Converts BLAS's f16 output to float32.
//
// Tile:  a block of 256 threads takes 1,024 consecutive values.
// Lanes: a thread takes four consecutive values. The last thread's may be fewer.
// Archs: any GPU.
#include "halves.h"

constexpr int THREADS = 256;

struct alignas(8) Halves4 { u32 low, high; };

KERNEL(THREADS) widen(const u16 *__restrict__ halves, float *__restrict__ y, i64 count) {
    const i64 first = ((i64)block_x() * THREADS + thread_x()) * 4;
    if (first + 4 <= count) {
        const Halves4 four = *(const Halves4 *)(halves + first);
        *(Floats4 *)(y + first) = {{low_half(four.low), high_half(four.low), low_half(four.high), high_half(four.high)}};
    } else {
        for (i64 i = first; i < count; i++) y[i] = half_to_float(halves[i]);
    }
}
