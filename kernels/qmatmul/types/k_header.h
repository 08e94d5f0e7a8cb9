// The 16 bytes that open a q4_K or q5_K block: f16 units of scale and offset, then a 6-bit multiple of each
// for eight groups. Groups 0-3 have the low bits of words 1 and 2; groups 4-7 have their top bits and word 3.
DEVICE Group scales_of(const u8 *block, int group) {
    u32 header[4];
    load_aligned_words(header, block, 4);
    const u32 shift = group % 4 * 8, a = header[1] >> shift, b = header[2] >> shift, c = header[3] >> shift;
    const u32 scale = group < 4 ? a & 63 : (c & 15) | (a >> 2 & 48);
    const u32 offset = group < 4 ? b & 63 : (c >> 4 & 15) | (b >> 2 & 48);
    const Group out = {{0}, half_to_float(header[0] & 0xffff) * scale, half_to_float(header[0] >> 16) * offset};
    return out;
}
