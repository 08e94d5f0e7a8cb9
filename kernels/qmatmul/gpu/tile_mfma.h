// The tile operation for tiled.cu, with MFMA.
//
// Tile:  16 x 16 x 32.
// Lanes: in each half of k, lane l holds word l / 16 of row l % 16 and of column l % 16. The instruction with K = 32
//        orders these bytes differently, but in the same way for both operands, so the sums are the same.
// Archs: CDNA1 to CDNA4, whose waves have 64 lanes.
constexpr int OP_M = 16, OP_N = 16, OP_SUMS = 4;
static_assert(WAVE == 64, "MFMA needs waves of 64");

typedef int Accumulator __attribute__((ext_vector_type(OP_SUMS)));
struct FragmentA { u32 q[2]; };  // a word of each half
typedef FragmentA FragmentB;

DEVICE int sum_row(int lane, int i) { return lane / 16 * 4 + i; }
DEVICE int sum_column(int lane, int) { return lane % 16; }

DEVICE FragmentA load_a(const u32 *rows, int stride, int lane) {
    const u32 *first = rows + lane % 16 * stride + lane / 16;
    return {{first[0], first[4]}};
}
DEVICE FragmentB load_b(const u32 *columns, int stride, int lane) { return load_a(columns, stride, lane); }

#if defined(__gfx908__) || defined(__gfx90a__)

DEVICE Accumulator mfma_half(const FragmentA &a, const FragmentB &b, int half, Accumulator c) {
    return __builtin_amdgcn_mfma_i32_16x16x16i8(a.q[half], b.q[half], c, 0, 0, 0);
}
DEVICE Accumulator mfma_whole(const FragmentA &a, const FragmentB &b, Accumulator c) {
    return mfma_half(a, b, 1, mfma_half(a, b, 0, c));
}

#else  // CDNA3 has no instruction with K = 16. CDNA4's with K = 64 would span two scales.

DEVICE Accumulator mfma_whole(const FragmentA &a, const FragmentB &b, Accumulator c) {
    return __builtin_amdgcn_mfma_i32_16x16x32_i8(__builtin_bit_cast(i64, a), __builtin_bit_cast(i64, b), c, 0, 0, 0);
}
DEVICE Accumulator mfma_half(const FragmentA &a, const FragmentB &b, int half, Accumulator c) {
    return mfma_whole(a, {{half ? 0 : b.q[0], half ? b.q[1] : 0}}, c);
}

#endif

DEVICE void mma_half(const FragmentA &a, const FragmentB &b, int half, int (&sums)[OP_SUMS]) {
    const Accumulator c = mfma_half(a, b, half, __builtin_bit_cast(Accumulator, sums));
    UNROLL for (int i = 0; i < OP_SUMS; i++) sums[i] = c[i];
}

DEVICE void mma(const FragmentA &a, const FragmentB &b, int (&sums)[OP_SUMS]) {
    const Accumulator c = mfma_whole(a, b, __builtin_bit_cast(Accumulator, sums));
    UNROLL for (int i = 0; i < OP_SUMS; i++) sums[i] = c[i];
}
