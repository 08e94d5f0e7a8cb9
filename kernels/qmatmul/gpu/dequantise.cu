// Weights to f16, for BLAS. Any GPU arch. A thread decodes one group, and the block writes its 256 groups
// through shared memory so that neighbouring lanes store neighbouring words.
#include "../types/weights.h"

constexpr int THREADS = 256;

KERNEL(THREADS) dequantise(const u8 *__restrict__ w, Words4 *__restrict__ halves, i64 groups) {
    SHARED Words4 staged[THREADS][4 + 1];  // padded against bank conflicts
    const i64 first = (i64)block_x() * THREADS, mine = MIN(first + thread_x(), groups - 1);
    const Group group = decode(w + mine / BLOCK_GROUPS * BLOCK_BYTES, (u32)mine % BLOCK_GROUPS);
    UNROLL for (int part = 0; part < 4; part++) {
        Words4 eight;
        UNROLL for (int i = 0; i < 4; i++) {
            const int at = 8 * part + 2 * i;
            eight.word[i] = float_to_half(weight_of(&group, at)) | float_to_half(weight_of(&group, at + 1)) << 16;
        }
        staged[thread_x()][part] = eight;
    }
    barrier();
    UNROLL for (int pass = 0; pass < 4; pass++) {
        const int at = pass * THREADS + thread_x();
        if (first + at / 4 < groups) halves[4 * first + at] = staged[at / 4][at % 4];
    }
    // It needs nothing of the kernel before it, but BLAS, which follows, does.
    if (block_x() == grid_x() - 1) wait_for_previous();
}
