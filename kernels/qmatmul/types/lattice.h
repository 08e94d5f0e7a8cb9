// Shared by the types whose weights are entries of a codebook of magnitudes, with separate signs.
#include "codebook.h"

// Negates byte i where bit i of `signs` is set. No magnitude is zero, so nothing carries.
DEVICE u32 with_signs(u32 magnitudes, u32 signs) {
    const u32 negative = spread_bits(signs);
    return (magnitudes ^ negative * 255) + negative;
}

// Extends seven sign bits to eight. The eighth makes the number of negative signs even.
DEVICE u32 parity_signs(u32 seven) {
    seven &= 127;
    return seven | (0x6996 >> ((seven ^ seven >> 4) & 15) & 1) << 7;
}

DEVICE void set_eight_weights(Group *out, int part, unsigned long long magnitudes, u32 signs) {
    out->q[2 * part] = with_signs((u32)magnitudes, signs);
    out->q[2 * part + 1] = with_signs((u32)(magnitudes >> 32), signs >> 4);
}
