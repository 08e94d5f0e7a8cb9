// The decoder that TYPE_HEADER names, and the addressing of a row of its blocks.
#ifndef WEIGHTS_H
#define WEIGHTS_H
#include "group.h"
#include TYPE_HEADER

DEVICE i64 row_bytes(int k) { return (i64)(k / (32 * BLOCK_GROUPS)) * BLOCK_BYTES; }

DEVICE Group decode_in_row(const u8 *row, u32 group) {
    return decode(row + group / BLOCK_GROUPS * BLOCK_BYTES, group % BLOCK_GROUPS);
}

// Weight `i` of a group as a float.
DEVICE float weight_of(const Group *group, int i) {
    const float q = (signed char)(group->q[i / 4] >> i % 4 * 8);
    if (SCALING == SCALE_AND_OFFSET) return group->scale * q - group->extra;
    return (SCALING == TWO_SCALES && i >= 16 ? group->extra : group->scale) * q;
}

#endif
