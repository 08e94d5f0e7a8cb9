// 256 weights, biased by 32: 128 bytes of nibbles, 64 of top bit pairs, a signed scale for each 16 weights,
// and d. Each four groups share 64 bytes of nibbles (two low, two high) and 32 of pairs.
#define BLOCK_BYTES 210
#define BLOCK_GROUPS 8
#define SCALING TWO_SCALES
#ifdef ALLOW_Q_FACTOR
#define Q_FACTOR 4
#endif

DEVICE Group decode(BLOCK_POINTER block, int group) {
    const float unit = half_to_float(load_u16(block + 208));
    const u32 scales = load_u16(block + 192 + 2 * group);
    Group out = {{0}, unit * (signed char)scales, unit * (signed char)(scales >> 8)};
    u32 nibbles[8], pairs[8];
    load_words(nibbles, block + group / 4 * 64 + group % 2 * 32, 8);
    load_words(pairs, block + 128 + group / 4 * 32, 8);
    UNROLL for (int i = 0; i < 8; i++) {
#ifdef Q_FACTOR
        // A rotation brings either nibble to bits 2 to 5. Flipping the top bit takes away the bias.
        const u32 low = __funnelshift_r(nibbles[i], nibbles[i], group & 2 ? 2 : 30);
        const u32 top = pairs[i] * in_register(64 >> group % 4 * 2);
        out.q[i] = ((low & in_register(0x3c3c3c3c)) | 0x80808080u) ^ (top & 0xc0c0c0c0u);
#else
        const u32 low = nibbles[i] >> (group & 2) * 2 & LOW_NIBBLES, top = pairs[i] >> group % 4 * 2 & 3 * LOW_BITS;
        out.q[i] = bytes_minus(low | top << 4, 32);
#endif
    }
    return out;
}
