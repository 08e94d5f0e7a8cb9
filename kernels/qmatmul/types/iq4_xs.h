// 256 weights: d, a 6-bit scale biased by 32 for each group (top pairs, then nibbles), then each
// group's nibbles as in iq4_nl.
#define BLOCK_BYTES 136
#define BLOCK_GROUPS 8
#define SCALING ONE_SCALE
#include "levels.h"

DEVICE Group decode(BLOCK_POINTER block, int group) {
    const u32 head = load_u32(block);
    const int scale = (load_u32(block + 4) >> 4 * group & 15) | (head >> (16 + 2 * group) & 3) << 4;
    Group out = {{0}, half_to_float(head & 0xffff) * (scale - 32), 0};
    UNROLL for (int i = 0; i < 4; i++)
        lookup_levels(load_u32(block + 8 + 16 * group + 4 * i), &out.q[i], &out.q[i + 4]);
    return out;
}
