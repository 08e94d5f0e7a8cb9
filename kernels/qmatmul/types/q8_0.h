// 32 weights: an f16 scale, then 32 signed bytes.
#define BLOCK_BYTES 34
#define BLOCK_GROUPS 1
#define SCALING ONE_SCALE

DEVICE Group decode(BLOCK_POINTER block, int group) {
    Group out = {{0}, half_to_float(load_u16(block)), 0};
    load_words(out.q, block + 2, 8);
    return out;
}
