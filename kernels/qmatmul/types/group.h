// What a quant type's decoder gives every kernel, on every device: 32 consecutive weights as signed bytes.
//
// A decoder defines BLOCK_BYTES, BLOCK_GROUPS, SCALING and `Group decode(const u8 *block, int group)`.
#ifndef GROUP_H
#define GROUP_H
#include "portability.h"

#define ONE_SCALE 0         // weight = scale * q
#define SCALE_AND_OFFSET 1  // weight = scale * q - extra
#define TWO_SCALES 2        // weight = scale * q for the first 16, and extra * q for the rest

typedef struct {
    u32 q[8];
    float scale, extra;
} Group;

#define LOW_NIBBLES 0x0f0f0f0fu
#define LOW_BITS 0x01010101u

// Subtracts `amount` from four bytes below 128, with no borrow between them.
DEVICE u32 bytes_minus(u32 bytes, u32 amount) { return (bytes + (0x80 - amount) * LOW_BITS) ^ 0x80808080u; }

#endif
