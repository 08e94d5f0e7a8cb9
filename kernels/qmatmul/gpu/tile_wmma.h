// The tile operation on WMMA (see tiled.cu for the interface). AMD RDNA3, 3.5 and 4, in either wave size.
// The tile is 16 x 16, and one instruction takes half of k. Lane l holds row l % 16 and column l % 16: on RDNA3
// all four words of a half, as every 16th lane does, and on RDNA4 only its share of them.
constexpr int OP_M = 16, OP_N = 16, OP_SUMS = 256 / WAVE;

#if defined(__GFX11__)

typedef int Half __attribute__((ext_vector_type(4)));
DEVICE int first_word(int) { return 0; }
DEVICE int sum_row(int lane, int i) { return WAVE / 16 * i + lane / 16; }
#if WAVE == 32
#define WMMA __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32
#else
#define WMMA __builtin_amdgcn_wmma_i32_16x16x16_iu8_w64
#endif

#else

DEVICE int first_word(int lane) { return lane / 16 % 2 * 2 + lane / 32; }
DEVICE int sum_row(int lane, int i) { return lane / 16 % 2 * 8 + lane / 32 * 4 + i; }
#if WAVE == 32
typedef int Half __attribute__((ext_vector_type(2)));
#define WMMA __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12
#else
typedef int Half;
#define WMMA __builtin_amdgcn_wmma_i32_16x16x16_iu8_w64_gfx12
#endif

#endif

typedef int Accumulator __attribute__((ext_vector_type(OP_SUMS)));
struct OperandA { Half q[2]; };
typedef OperandA OperandB;

DEVICE int sum_column(int lane, int) { return lane % 16; }

DEVICE OperandA load_a(const u32 *rows, int stride, int lane) {
    const u32 *first = rows + lane % 16 * stride + first_word(lane);
    OperandA a;
    UNROLL for (int half = 0; half < 2; half++) {
        __builtin_memcpy(&a.q[half], __builtin_assume_aligned(first + 4 * half, sizeof(Half)), sizeof(Half));
    }
    return a;
}
DEVICE OperandB load_b(const u32 *columns, int stride, int lane) { return load_a(columns, stride, lane); }

DEVICE void multiply_half(const OperandA &a, const OperandB &b, int half, int (&sums)[OP_SUMS]) {
    // Both operands are signed, and the sum does not saturate.
    const Accumulator c = WMMA(true, a.q[half], true, b.q[half], __builtin_bit_cast(Accumulator, sums), false);
    UNROLL for (int i = 0; i < OP_SUMS; i++) sums[i] = c[i];
}

DEVICE void multiply(const OperandA &a, const OperandB &b, int (&sums)[OP_SUMS]) {
    multiply_half(a, b, 0, sums);
    multiply_half(a, b, 1, sums);
}
