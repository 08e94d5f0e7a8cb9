// 32 weights: an f16 scale, a word whose bit i is weight i's fifth bit, then nibbles as in q4_0. Biased by 16.
#define BLOCK_BYTES 22
#define BLOCK_GROUPS 1
#define SCALING ONE_SCALE

// Bit i of the low four moves to bit 4 of byte i.
DEVICE u32 fifth_bits(u32 bits) { return (bits & 15) * 0x02040810u & 0x10101010u; }

DEVICE Group decode(const u8 *block, int group) {
    Group out = {{0}, half_to_float(load_u16(block)), 0};
    u32 words[5];
    load_words(words, block + 2, 5);
    UNROLL for (int i = 0; i < 4; i++) {
        out.q[i] = bytes_minus((words[i + 1] & LOW_NIBBLES) | fifth_bits(words[0] >> 4 * i), 16);
        out.q[i + 4] = bytes_minus((words[i + 1] >> 4 & LOW_NIBBLES) | fifth_bits(words[0] >> (4 * i + 16)), 16);
    }
    return out;
}
