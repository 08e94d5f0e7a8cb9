// 32 weights: a byte of exponent, then nibbles as in q4_0 that index the E2M1 levels, which are held doubled.
#define BLOCK_BYTES 17
#define BLOCK_GROUPS 1
#define SCALING ONE_SCALE
#include "levels.h"

DEVICE Group decode(BLOCK_POINTER block, int group) {
    const u32 odd = (u32)(i64)block & 1, exponent = block[0];
    Group out = {{0}, uint_as_float(exponent < 2 ? 0x00200000u << exponent : (exponent - 1) << 23), 0};
    u32 words[5];
#ifdef BLOCKS_IN_SHARED_MEMORY
    load_words(words, block + 1, 4);
    UNROLL for (int i = 0; i < 4; i++) lookup_levels(words[i], &out.q[i], &out.q[i + 4]);
#else
    // Half of the blocks start at an odd address. This loads 16 bytes from an even address and one more byte, then
    // shifts.
    load_words(words, block + odd, 4);
    words[4] = block[16];
    UNROLL for (int i = 0; i < 4; i++) {
        const u32 nibbles = (u32)(((unsigned long long)words[i + 1] << 32 | words[i]) >> (odd ? 0 : 8));
        lookup_levels(nibbles, &out.q[i], &out.q[i + 4]);
    }
#endif
    return out;
}
