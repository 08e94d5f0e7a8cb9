// 256 weights, biased by 32: 128 bytes of nibbles, 64 of top bit pairs, a signed scale for each 16 weights,
// and d. Each four groups share 64 bytes of nibbles (two low, two high) and 32 of pairs.
#define BLOCK_BYTES 210
#define BLOCK_GROUPS 8
#define SCALING TWO_SCALES

DEVICE Group decode(BLOCK_POINTER block, int group) {
    const float unit = half_to_float(load_u16(block + 208));
    const u32 scales = load_u16(block + 192 + 2 * group);
    Group out = {{0}, unit * (signed char)scales, unit * (signed char)(scales >> 8)};
    u32 nibbles[8], pairs[8];
    load_words(nibbles, block + group / 4 * 64 + group % 2 * 32, 8);
    load_words(pairs, block + 128 + group / 4 * 32, 8);
    UNROLL for (int i = 0; i < 8; i++) {
        const u32 low = nibbles[i] >> (group & 2) * 2 & LOW_NIBBLES, top = pairs[i] >> group % 4 * 2 & 3 * LOW_BITS;
        out.q[i] = bytes_minus(low | top << 4, 32);
    }
    return out;
}
