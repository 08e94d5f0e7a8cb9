// 256 weights: d, the low byte of an index for each 4 weights, the indices' ninth bits, the signs,
// then a 4-bit scale for each group.
#define BLOCK_BYTES 110
#define BLOCK_GROUPS 8
#define SCALING ONE_SCALE
#include "lattice.h"

DEVICE Group decode(BLOCK_POINTER block, int group) {
    const u32 ninth = block[66 + group], scale = block[106 + group / 2] >> group % 2 * 4 & 15;
    Group out = {{0}, half_to_float(load_u16(block)) * (1 + 2 * scale), 0};
    u32 low[2], signs;
    load_words(low, block + 2 + 8 * group, 2);
    load_words(&signs, block + 74 + 4 * group, 1);
    UNROLL for (int i = 0; i < 8; i++) {
        out.q[i] = with_signs(CODEBOOK_ENTRY(block, (low[i / 4] >> i % 4 * 8 & 255) | (ninth >> i & 1) << 8), signs >> 4 * i);
    }
    return out;
}
