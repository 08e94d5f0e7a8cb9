// 256 weights: a byte for each 16 (scale in the low nibble, offset in the high), 32 bytes of bit pairs for each
// four groups, then d and dmin. The 4-bit scales are multiplied into the bytes.
#define BLOCK_BYTES 84
#define BLOCK_GROUPS 8
#define SCALING TWO_OFFSETS

DEVICE Group decode(BLOCK_POINTER block, int group) {
    const u32 units = load_u32(block + 80), nibbles = load_u16(block + 2 * group);
    Group out = {{0}, half_to_float(units & 0xffff), uint_as_float(units >> 16 | (nibbles & 0xf0f0) << 12)};
    UNROLL for (int i = 0; i < 8; i++) {
        const u32 pairs = load_u32(block + 16 + group / 4 * 32 + 4 * i) >> group % 4 * 2 & 3 * LOW_BITS;
        out.q[i] = pairs * (nibbles >> i / 4 * 8 & 15);
    }
    return out;
}
