// The int8 matrix instruction, with the interface of kernels/matrix.h and four values in a word.
//
// Tile:  M = 16 and K = 16. N is 8 on NVIDIA and 16 on AMD.
// Lanes: described beside each vendor's functions below.
// Archs: mma.sync on NVIDIA from sm_75, and WMMA from RDNA3 on in either wave size.
constexpr int MATRIX_M = 16, MATRIX_K = 16;

#if defined(__CUDACC__)

// Four consecutive lanes share rows r and r + 8 of a, and one column of b.
constexpr int MATRIX_N = 8, FRAGMENT_A_WORDS = 2, FRAGMENT_B_WORDS = 1;
DEVICE int a_row(int lane, int w) { return lane / 4 + 8 * w; }
DEVICE int a_k(int lane, int) { return lane % 4 * 4; }
DEVICE int sum_row(int lane, int i) { return a_row(lane, i / 2); }
DEVICE int sum_column(int lane, int i) { return lane % 4 * 2 + i % 2; }

#else

#include "arch/amd_wmma.h"

// Lane l holds row l % 16. On RDNA3 it holds all of the row, and from RDNA4 on the lanes of a row divide it.
#if defined(__GFX11__)
#define LANE_WORDS 4
DEVICE int sum_column(int lane, int i) { return lane / 16 + i * (WAVE / 16); }
DEVICE int a_k(int, int w) { return 4 * w; }
#else
#define LANE_WORDS (64 / WAVE)
DEVICE int sum_column(int lane, int i) { return lane / 16 % 2 * 8 + lane / 32 * 4 + i; }
DEVICE int a_k(int lane, int w) { return sum_column(lane, 4 * w); }
#endif

constexpr int MATRIX_N = 16, FRAGMENT_A_WORDS = LANE_WORDS, FRAGMENT_B_WORDS = LANE_WORDS;
DEVICE int a_row(int lane, int) { return lane % 16; }
DEVICE int sum_row(int lane, int) { return lane % 16; }

#endif

DEVICE int b_column(int lane, int) { return a_row(lane, 0); }
DEVICE int b_k(int lane, int w) { return a_k(lane, w); }

constexpr int MATRIX_SUMS = MATRIX_M * MATRIX_N / WAVE;
struct IntSums { int value[MATRIX_SUMS]; };
struct FragmentA { u32 word[FRAGMENT_A_WORDS]; };
struct FragmentB { u32 word[FRAGMENT_B_WORDS]; };

DEVICE void mma(const FragmentA &a, const FragmentB &b, IntSums &sums) {
#if defined(__CUDACC__) && __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+r"(sums.value[0]), "+r"(sums.value[1]), "+r"(sums.value[2]), "+r"(sums.value[3])
        : "r"(a.word[0]), "r"(a.word[1]), "r"(b.word[0]));
#elif defined(__CUDACC__)  // Turing's instruction has M = 8.
    UNROLL for (int w = 0; w < FRAGMENT_A_WORDS; w++) {
        asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+r"(sums.value[2 * w]), "+r"(sums.value[2 * w + 1]) : "r"(a.word[w]), "r"(b.word[0]));
    }
#else
#if LANE_WORDS == 1
    typedef int Operand;
#else
    typedef int Operand __attribute__((ext_vector_type(LANE_WORDS)));
#endif
    typedef int Vector __attribute__((ext_vector_type(MATRIX_SUMS)));
    // Passing b first transposes the sums.
    const Operand first = __builtin_bit_cast(Operand, b), second = __builtin_bit_cast(Operand, a);
    sums = __builtin_bit_cast(IntSums, wmma_i32(first, second, __builtin_bit_cast(Vector, sums)));
#endif
}
