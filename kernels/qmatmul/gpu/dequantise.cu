// Dequantises weights to f16 or bf16, for BLAS.
//
// Tile:  a block of 256 threads takes 256 consecutive groups of 32 weights.
// Lanes: a thread decodes one group. The results pass through shared memory, so that the stores are coalesced.
// Archs: any GPU.
#include "../types/weights.h"
#include "../element.h"

constexpr int THREADS = 256;

KERNEL(THREADS) dequantise(const u8 *__restrict__ w, Words4 *__restrict__ halves, i64 groups) {
    SHARED Words4 staged[THREADS][4 + 1];  // padded against bank conflicts
    const i64 first = (i64)block_x() * THREADS, mine = MIN(first + thread_x(), groups - 1);
    const Group group = decode(w + mine / BLOCK_GROUPS * BLOCK_BYTES, (u32)mine % BLOCK_GROUPS);
    UNROLL for (int part = 0; part < 4; part++) {
        Words4 eight;
        UNROLL for (int i = 0; i < 4; i++) {
            const int at = 8 * part + 2 * i;
            eight.word[i] = to_16_bits(weight_of(&group, at)) | to_16_bits(weight_of(&group, at + 1)) << 16;
        }
        staged[thread_x()][part] = eight;
    }
    barrier();
    UNROLL for (int pass = 0; pass < 4; pass++) {
        const int at = pass * THREADS + thread_x();
        if (first + at / 4 < groups) halves[4 * first + at] = staged[at / 4][at % 4];
    }
    // This kernel does not read the f16 activations, but the BLAS call after it does, so it must not end before them.
    if (block_x() == grid_x() - 1) grid_dependency_wait();
}
