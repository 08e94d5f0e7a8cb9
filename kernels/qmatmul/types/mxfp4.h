// 32 weights: a byte of exponent, then nibbles as in q4_0 that index the E2M1 levels, which are held doubled.
#define BLOCK_BYTES 17
#define BLOCK_GROUPS 1
#define SCALING ONE_SCALE
#include "levels.h"

DEVICE Group decode(BLOCK_POINTER block, int group) {
    // The scale is 2^(exponent - 128), which is subnormal for the exponents 0 and 1.
    const int exponent = block[0];
    Group out = {{0}, uint_as_float(MAX((exponent - 1) * (1 << 23), (exponent + 1) << 21)), 0};
    u32 nibbles[5];
#ifdef BLOCKS_IN_SHARED_MEMORY
    load_words(nibbles, block + 1, 4);
#else
    // Half of the blocks start at an odd address. This loads 16 bytes from an even address and one more byte, then
    // shifts.
    const u32 odd = (u32)(i64)block & 1;
    load_words(nibbles, block + odd, 4);
    nibbles[4] = block[16];
    UNROLL for (int i = 0; i < 4; i++)
        nibbles[i] = (u32)(((unsigned long long)nibbles[i + 1] << 32 | nibbles[i]) >> (odd ? 0 : 8));
#endif
    UNROLL for (int i = 0; i < 4; i++) lookup_levels(nibbles[i], &out.q[i], &out.q[i + 4]);
    return out;
}
