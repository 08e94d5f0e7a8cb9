// 32 weights: an f16 scale, a word whose bit i is weight i's fifth bit, then nibbles as in q4_0. Biased by 16.
#define BLOCK_BYTES 22
#define BLOCK_GROUPS 1
#define SCALING ONE_SCALE
#ifdef ALLOW_Q_INTERLEAVE
#define Q_INTERLEAVE 2
#endif

DEVICE Group decode(BLOCK_POINTER block, int group) {
    Group out = {{0}, half_to_float(load_u16(block)), 0};
    u32 words[5];
    load_words(words, block + 2, 5);
    // Subtracting 16 sets the top four bits exactly where the fifth bit is clear.
    UNROLL for (int i = 0; i < 4; i++) {
#ifdef Q_INTERLEAVE
        // These are bytes 2 i and 2 i + 8, and the next two. The factors move their fifth bits to the tops of bytes,
        // and a selector from 8 on makes PRMT repeat a byte's top bit.
        const u32 bytes = byte_perm(words[1 + i / 2], words[3 + i / 2], i % 2 ? 0x7362 : 0x5140);
        const u32 even = words[0] * (128 >> 2 * i), odd = words[0] * (64 >> 2 * i), low = in_register(LOW_NIBBLES);
        u32 *const to = out.q + i % 2 * 2 + i / 2;
        to[0] = (bytes & low) | ~(byte_perm(even, odd, 0xdc98) | low);
        to[4] = (bytes >> 4 & low) | ~(byte_perm(even, odd, 0xfeba) | low);
#else
        out.q[i] = (words[i + 1] & LOW_NIBBLES) | spread_bits(~words[0] >> 4 * i) * 0xf0;
        out.q[i + 4] = (words[i + 1] >> 4 & LOW_NIBBLES) | spread_bits(~words[0] >> (4 * i + 16)) * 0xf0;
#endif
    }
    return out;
}
