// 64 weights: an unsigned E4M3 scale for each 16, then their 8 bytes each. Byte i holds weights i and i + 8 as
// indices of the E2M1 levels, which are held doubled.
#define BLOCK_BYTES 36
#define BLOCK_GROUPS 2
#define SCALING TWO_SCALES
#include "levels.h"

// Returns half of an E4M3 scale. Its bits, shifted into an f16, give a value 2^8 too small. 0x7f is NaN and counts as
// 0.
DEVICE float e4m3_halved(u32 byte) { return byte == 0x7f ? 0 : half_to_float((byte & 0x7f) << 7) * 128; }

DEVICE Group decode(BLOCK_POINTER block, int group) {
    const u32 scales = load_u16(block + 2 * group);
    Group out = {{0}, e4m3_halved(scales & 255), e4m3_halved(scales >> 8)};
    UNROLL for (int i = 0; i < 4; i++) {
        const int at = i / 2 * 4 + i % 2;
        lookup_levels(load_u32(block + 4 + 16 * group + 4 * i), &out.q[at], &out.q[at + 2]);
    }
    return out;
}
