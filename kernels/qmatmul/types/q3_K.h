// 256 weights, biased by 4: 32 bytes whose bit g is group g's third bit, bit pairs as in q2_K, a 6-bit scale
// biased by 32 for each 16 weights (8 bytes of nibbles, 4 of top pairs), and d.
#define BLOCK_BYTES 110
#define BLOCK_GROUPS 8
#define SCALING TWO_SCALES

DEVICE Group decode(BLOCK_POINTER block, int group) {
    const u32 low = load_u16(block + 96 + group % 4 * 2) >> group / 4 * 4 & 0x0f0f;
    const u32 scales = low | (load_u16(block + 104 + group % 2 * 2) >> group / 2 * 2 & 0x0303) << 4;
    const float unit = half_to_float(load_u16(block + 108));
    Group out = {{0}, unit * ((int)(scales & 255) - 32), unit * ((int)(scales >> 8) - 32)};
    u32 third[8], pairs[8];
    load_words(third, block, 8);
    load_words(pairs, block + 32 + group / 4 * 32, 8);
    UNROLL for (int i = 0; i < 8; i++) {
        out.q[i] = (pairs[i] >> group % 4 * 2 & 3 * LOW_BITS) + (~third[i] >> group & LOW_BITS) * 0xfc;
    }
    return out;
}
