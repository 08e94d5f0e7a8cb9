// 256 weights: the header, 32 bytes whose bit g is group g's fifth bit, then nibbles as in q4_K.
#define BLOCK_BYTES 176
#define BLOCK_GROUPS 8
#define SCALING SCALE_AND_OFFSET
#include "k_header.h"

DEVICE Group decode(BLOCK_POINTER block, int group) {
    Group out = decode_scales(block, group);
    u32 fifth[8], nibbles[8];
    load_aligned_words(fifth, block + 16, 8);
    load_aligned_words(nibbles, block + 48 + group / 2 * 32, 8);
    UNROLL for (int i = 0; i < 8; i++) {
        out.q[i] = (nibbles[i] >> group % 2 * 4 & LOW_NIBBLES) | (fifth[i] >> group & LOW_BITS) << 4;
    }
    return out;
}
