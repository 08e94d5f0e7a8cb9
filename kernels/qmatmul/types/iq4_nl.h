// 32 weights: an f16 scale, then nibbles as in q4_0 that index the levels.
#define BLOCK_BYTES 18
#define BLOCK_GROUPS 1
#define SCALING ONE_SCALE
#include "levels.h"

DEVICE Group decode(BLOCK_POINTER block, int group) {
    Group out = {{0}, half_to_float(load_u16(block)), 0};
    u32 nibbles[4];
    load_words(nibbles, block + 2, 4);
    UNROLL for (int i = 0; i < 4; i++) lookup_levels(nibbles[i], &out.q[i], &out.q[i + 4]);
    return out;
}
