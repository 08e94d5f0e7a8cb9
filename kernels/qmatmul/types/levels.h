// Shared by the types whose nibbles index 16 signed levels. LEVELS_0 to LEVELS_3 hold the levels as bytes.
#include "codebook.h"

#ifdef ALLOW_Q_INTERLEAVE
// The words of a byte's two nibbles lie this far apart. Only nvfp4 has two scales.
#define Q_INTERLEAVE (SCALING == TWO_SCALES ? 2 : 4)
#ifdef ALLOW_Q_DIFFERENCE
#define Q_DIFFERENCE 1
#endif

// The levels of a word all have one sign.
DEVICE constexpr u32 magnitudes(u32 levels) {
    return levels >> 31 ? (0x80808080u - (levels & 0x7f7f7f7f)) & 0x7f7f7f7f : levels;
}

DEVICE u32 upper_half(u32 word) {
#ifdef Q_DIFFERENCE
    // A shift would share its pipe with the lookups. This dot product with (0, 1) runs on the multipliers.
    asm("dp2a.lo.u32.u32 %0, %0, 0x100, 0;" : "+r"(word));
    return word;
#else
    return word >> 16;
#endif
}

// Looks up four nibbles. A selector from 8 on makes PRMT repeat a byte's top bit, so each table gives 0 for the
// nibbles of the other.
DEVICE void lookup_four(u32 nibbles, u32 flipped, u32 *to) {
    const u32 below = byte_perm(in_register(magnitudes(LEVELS_0)), magnitudes(LEVELS_1), nibbles);
    const u32 above = byte_perm(in_register(magnitudes(LEVELS_2)), magnitudes(LEVELS_3), flipped);
    const u32 positive = LEVELS_0 >> 31 ? above : below, negative = LEVELS_0 >> 31 ? below : above;
#ifdef Q_DIFFERENCE
    to[0] = positive, to[8] = negative;
#else
    *to = (0x80808080u + positive - negative) ^ 0x80808080u;
#endif
}
#endif

// Looks up the levels of a word's four low nibbles and of its four high nibbles.
DEVICE void lookup_levels(u32 nibbles, u32 *low, u32 *high) {
#ifdef ON_CPU
    static const u32 words[4] = {LEVELS_0, LEVELS_1, LEVELS_2, LEVELS_3};
    for (int i = 0; i < 4; i++) {
        ((u8 *)low)[i] = ((const u8 *)words)[nibbles >> 8 * i & 15];
        ((u8 *)high)[i] = ((const u8 *)words)[nibbles >> (8 * i + 4) & 15];
    }
#elif defined(Q_INTERLEAVE)
    const u32 flipped = nibbles ^ 0x88888888;
    lookup_four(nibbles, flipped, low);
    lookup_four(upper_half(nibbles), upper_half(flipped), high);
#else
    const u32 within = nibbles & 0x77777777, halves = 0x32103210 | (nibbles >> 1 & 0x44444444);
    u32 levels[2];
    UNROLL for (int i = 0; i < 2; i++) {
        const u32 below = byte_perm(in_register(LEVELS_0), LEVELS_1, within >> 16 * i);
        const u32 above = byte_perm(in_register(LEVELS_2), LEVELS_3, within >> 16 * i);
        levels[i] = byte_perm(below, above, halves >> 16 * i);
    }
    *low = byte_perm(levels[0], levels[1], 0x6420);
    *high = byte_perm(levels[0], levels[1], 0x7531);
#endif
}
