// The tile operation for tiled.cu, with WMMA.
//
// Tile:  16 x 16 x 32, as two halves of k.
// Lanes: lane l holds row l % 16 and column l % 16. On RDNA3 it holds all four words of a half, and from RDNA4 on the
//        lanes of a row divide them.
// Archs: RDNA3 and later, in either wave size.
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
struct FragmentA { Half q[2]; };
typedef FragmentA FragmentB;

DEVICE int sum_column(int lane, int) { return lane % 16; }

DEVICE FragmentA load_a(const u32 *rows, int stride, int lane) {
    const u32 *first = rows + lane % 16 * stride + first_word(lane);
    FragmentA a;
    UNROLL for (int half = 0; half < 2; half++) {
        __builtin_memcpy(&a.q[half], __builtin_assume_aligned(first + 4 * half, sizeof(Half)), sizeof(Half));
    }
    return a;
}
DEVICE FragmentB load_b(const u32 *columns, int stride, int lane) { return load_a(columns, stride, lane); }

DEVICE void mma_half(const FragmentA &a, const FragmentB &b, int half, int (&sums)[OP_SUMS]) {
    // Both operands are signed, and the sum does not saturate.
    const Accumulator c = WMMA(true, a.q[half], true, b.q[half], __builtin_bit_cast(Accumulator, sums), false);
    UNROLL for (int i = 0; i < OP_SUMS; i++) sums[i] = c[i];
}

DEVICE void mma(const FragmentA &a, const FragmentB &b, int (&sums)[OP_SUMS]) {
    mma_half(a, b, 0, sums);
    mma_half(a, b, 1, sums);
}
