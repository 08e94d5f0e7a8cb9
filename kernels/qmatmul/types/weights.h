// The decoder that TYPE_HEADER names, the addressing of a row of its blocks, and the use of its scales.
#ifndef WEIGHTS_H
#define WEIGHTS_H
#include "group.h"
#include TYPE_HEADER

DEVICE i64 row_bytes(int k) { return (i64)(k / (32 * BLOCK_GROUPS)) * BLOCK_BYTES; }

DEVICE Group decode_in_row(const u8 *row, u32 group) {
    return decode(row + group / BLOCK_GROUPS * BLOCK_BYTES, group % BLOCK_GROUPS);
}

// What is subtracted from the first or the second 16 weights of a group.
DEVICE float offset_of(float extra, int half) {
    if (SCALING != TWO_OFFSETS) return SCALING == SCALE_AND_OFFSET ? extra : 0;
    return half_to_float(bits_of_float(extra) & 0xffff) * (int)(bits_of_float(extra) >> (16 + 8 * half) & 255);
}

// Weight `i` of a group as a float.
DEVICE float weight_of(const Group *group, int i) {
    const float q = (signed char)(group->q[i / 4] >> i % 4 * 8);
    return (SCALING == TWO_SCALES && i >= 16 ? group->extra : group->scale) * q - offset_of(group->extra, i / 16);
}

// What offsets need to know of 32 quantised activations, given the sums of their halves.
DEVICE float activation_extra(float scale, int first, int second) {
    return SCALING == TWO_OFFSETS ? float_of_bits((u32)(first & 0xffff) | (u32)second << 16) : scale * (first + second);
}

// The offsets' share of a group's product.
DEVICE float offset_product(float w_extra, float x_scale, float x_extra) {
    if (SCALING != TWO_OFFSETS) return w_extra * x_extra;
    const u32 sums = bits_of_float(x_extra);
    return offset_of(w_extra, 0) * (x_scale * (short)sums) + offset_of(w_extra, 1) * (x_scale * (short)(sums >> 16));
}

#define HAS_OFFSETS (SCALING == SCALE_AND_OFFSET || SCALING == TWO_OFFSETS)

// Adds a group's product to `sum`. `first` is the integer product of all 32, or with two scales of the first 16.
DEVICE float add_scaled(float sum, int first, int second, float w_scale, float w_extra, float x_scale, float x_extra) {
    float scaled = w_scale * first;
    if (SCALING == TWO_SCALES) scaled += w_extra * second;
    sum += scaled * x_scale;
    return HAS_OFFSETS ? sum - offset_product(w_extra, x_scale, x_extra) : sum;
}

#endif
