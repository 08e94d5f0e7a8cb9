// Dequantises weights to float32, for BLAS, one group of 32 at a time. Any CPU, on one thread.
#include "../types/weights.h"

void dequantise(const u8 *w, float *out, i64 groups) {
    for (i64 g = 0; g < groups; g++, out += 32) {
        const Group group = decode(w + g / BLOCK_GROUPS * BLOCK_BYTES, g % BLOCK_GROUPS);
        const signed char *q = (const signed char *)group.q;
        const float second = SCALING == TWO_SCALES ? group.extra : group.scale;
        for (int i = 0; i < 16; i++) out[i] = group.scale * q[i] - offset_of(group.extra, 0);
        for (int i = 16; i < 32; i++) out[i] = second * q[i] - offset_of(group.extra, 1);
    }
}
