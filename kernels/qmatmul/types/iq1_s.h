// 256 weights of -1, 0 or 1, all shifted by an eighth: d, the low byte of an index for each 8 weights,
// then 16 bits a group: the indices' top triples, a 3-bit scale and the sign of the shift.
// A codebook entry holds weight + 1, the first four in its low nibbles.
#define BLOCK_BYTES 50
#define BLOCK_GROUPS 8
#define SCALING SCALE_AND_OFFSET
#include "codebook.h"

DEVICE Group decode(BLOCK_POINTER block, int group) {
    const u32 top = load_u16(block + 34 + 2 * group);
    const float scale = half_to_float(load_u16(block)) * (1 + 2 * (top >> 12 & 7));
    Group out = {{0}, scale, scale * (top & 0x8000 ? 1.125f : 0.875f)};
    u32 low;
    load_words(&low, block + 2 + 4 * group, 1);
    UNROLL for (int i = 0; i < 4; i++) {
        const u32 entry = CODEBOOK_ENTRY(block, (low >> 8 * i & 255) | (top >> 3 * i & 7) << 8);
        out.q[2 * i] = entry & LOW_NIBBLES;
        out.q[2 * i + 1] = entry >> 4 & LOW_NIBBLES;
    }
    return out;
}
