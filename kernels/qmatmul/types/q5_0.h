// 32 weights: an f16 scale, a word whose bit i is weight i's fifth bit, then nibbles as in q4_0. Biased by 16.
#define BLOCK_BYTES 22
#define BLOCK_GROUPS 1
#define SCALING ONE_SCALE

DEVICE Group decode(BLOCK_POINTER block, int group) {
    Group out = {{0}, half_to_float(load_u16(block)), 0};
    u32 words[5];
    load_words(words, block + 2, 5);
    // Subtracting 16 sets the top four bits exactly where the fifth bit is clear.
    UNROLL for (int i = 0; i < 4; i++) {
        out.q[i] = (words[i + 1] & LOW_NIBBLES) | spread_bits(~words[0] >> 4 * i) * 0xf0;
        out.q[i + 4] = (words[i + 1] >> 4 & LOW_NIBBLES) | spread_bits(~words[0] >> (4 * i + 16)) * 0xf0;
    }
    return out;
}
