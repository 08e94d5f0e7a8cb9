// The tile operation for tiled.cu, with WMMA.
//
// Tile:  16 x 16 x 32, as two halves of k.
// Lanes: lane l holds row l % 16 and column l % 16. On RDNA3 it holds all four words of a half, and from RDNA4 on the
//        lanes of a row divide them.
// Archs: RDNA3 and later, in either wave size.
#include "arch/amd_wmma.h"

constexpr int OP_M = 16, OP_N = 16, OP_SUMS = 256 / WAVE;

// In a loop of two iterations, LLVM computes addresses with a 64-bit multiply-add whose unused input may be a register
// that a prefetch is loading. The wave would then wait for that load, so such a loop is unrolled.
#if TILE_K <= 64
#define UNROLL_GROUPS
#endif

#if defined(__GFX11__)

typedef int Half __attribute__((ext_vector_type(4)));
DEVICE int first_word(int) { return 0; }
DEVICE int sum_row(int lane, int i) { return WAVE / 16 * i + lane / 16; }

#else

DEVICE int first_word(int lane) { return lane / 16 % 2 * 2 + lane / 32; }
DEVICE int sum_row(int lane, int i) { return lane / 16 % 2 * 8 + lane / 32 * 4 + i; }
#if WAVE == 32
typedef int Half __attribute__((ext_vector_type(2)));
#else
typedef int Half;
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
DEVICE FragmentB load_b(const u32 *columns, int stride, int lane) {
    // RDNA's fragments take so many registers that the kernel spills if the scheduler hoists many loads.
    __builtin_amdgcn_sched_barrier(0);
    return load_a(columns, stride, lane);
}

DEVICE void mma_half(const FragmentA &a, const FragmentB &b, int half, int (&sums)[OP_SUMS]) {
    const Accumulator c = wmma_i32(a.q[half], b.q[half], __builtin_bit_cast(Accumulator, sums));
    UNROLL for (int i = 0; i < OP_SUMS; i++) sums[i] = c[i];
}

DEVICE void mma(const FragmentA &a, const FragmentB &b, int (&sums)[OP_SUMS]) {
#if WMMA_INT8_K >= 32
    typedef int Whole __attribute__((ext_vector_type(4)));
    const Accumulator c =
        wmma_i32(__builtin_bit_cast(Whole, a), __builtin_bit_cast(Whole, b), __builtin_bit_cast(Accumulator, sums));
    UNROLL for (int i = 0; i < OP_SUMS; i++) sums[i] = c[i];
#else
    mma_half(a, b, 0, sums);
    mma_half(a, b, 1, sums);
#endif
}
