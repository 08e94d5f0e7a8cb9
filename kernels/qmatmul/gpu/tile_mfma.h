// The tile operation on MFMA (see tiled.cu for the interface). AMD CDNA1 to CDNA4, whose waves have 64 lanes.
// The tile is 16 x 16. In each half of k, lane l holds word l / 16 of row l % 16 and of column l % 16. The
// instruction for 32 of k numbers these bytes differently, but alike for both operands, so the sum is the same.
constexpr int OP_M = 16, OP_N = 16, OP_SUMS = 4;
static_assert(WAVE == 64, "MFMA needs waves of 64");

typedef int Accumulator __attribute__((ext_vector_type(OP_SUMS)));
struct OperandA { u32 q[2]; };  // a word of each half
typedef OperandA OperandB;

DEVICE int sum_row(int lane, int i) { return lane / 16 * 4 + i; }
DEVICE int sum_column(int lane, int) { return lane % 16; }

DEVICE OperandA load_a(const u32 *rows, int stride, int lane) {
    const u32 *first = rows + lane % 16 * stride + lane / 16;
    return {{first[0], first[4]}};
}
DEVICE OperandB load_b(const u32 *columns, int stride, int lane) { return load_a(columns, stride, lane); }

#if defined(__gfx908__) || defined(__gfx90a__)

DEVICE Accumulator mfma_half(const OperandA &a, const OperandB &b, int half, Accumulator c) {
    return __builtin_amdgcn_mfma_i32_16x16x16i8(a.q[half], b.q[half], c, 0, 0, 0);
}
DEVICE Accumulator mfma_whole(const OperandA &a, const OperandB &b, Accumulator c) {
    return mfma_half(a, b, 1, mfma_half(a, b, 0, c));
}

#else  // CDNA3 dropped the shape with 16 of k. CDNA4's with 64 would span two scales.

DEVICE Accumulator mfma_whole(const OperandA &a, const OperandB &b, Accumulator c) {
    return __builtin_amdgcn_mfma_i32_16x16x32_i8(__builtin_bit_cast(i64, a), __builtin_bit_cast(i64, b), c, 0, 0, 0);
}
DEVICE Accumulator mfma_half(const OperandA &a, const OperandB &b, int half, Accumulator c) {
    return mfma_whole(a, {{half ? 0 : b.q[0], half ? b.q[1] : 0}}, c);
}

#endif

DEVICE void multiply_half(const OperandA &a, const OperandB &b, int half, int (&sums)[OP_SUMS]) {
    const Accumulator c = mfma_half(a, b, half, __builtin_bit_cast(Accumulator, sums));
    UNROLL for (int i = 0; i < OP_SUMS; i++) sums[i] = c[i];
}

DEVICE void multiply(const OperandA &a, const OperandB &b, int (&sums)[OP_SUMS]) {
    const Accumulator c = mfma_whole(a, b, __builtin_bit_cast(Accumulator, sums));
    UNROLL for (int i = 0; i < OP_SUMS; i++) sums[i] = c[i];
}
