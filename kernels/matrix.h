// The f16 matrix instruction of each vendor. mma(a, b, sums) computes sums[M][N] += a[M][K] * b[K][N] with a whole
// wave.
//
// Tile:  M = 16 and K = 16. N is 8 on NVIDIA and 16 on AMD.
// Lanes: word w of a lane's FragmentA holds a[a_row][a_k] in its low half and a[a_row][a_k + 1] in its high half. Word
//        w of its FragmentB holds b[b_k][b_column] and b[b_k + 1][b_column]. Its sum i is sums[sum_row][sum_column].
//        Every lane must fill every word, also on RDNA3, where lanes 16 apart hold copies.
// Archs: mma.sync on NVIDIA from sm_75, MFMA on CDNA, and WMMA from RDNA3 on in either wave size.
//
// On AMD the operands are passed to the instruction in the order b, a. This transposes the result, so that on both
// vendors a lane's sums are in the same rows as its part of a.
#ifndef MATRIX_H
#define MATRIX_H
#include "halves.h"

constexpr int MATRIX_M = 16, MATRIX_K = 16;

#if defined(__CUDACC__)

#define MATRIX_HAS_HALF_SUMS 1
constexpr int MATRIX_N = 8, FRAGMENT_A_WORDS = 4, FRAGMENT_B_WORDS = 2, HALF_SUMS_IN_WORD = 2;

DEVICE int a_row(int lane, int w) { return lane / 4 + w % 2 * 8; }
DEVICE int a_k(int lane, int w) { return lane % 4 * 2 + w / 2 * 8; }
DEVICE int b_column(int lane, int) { return lane / 4; }
DEVICE int b_k(int lane, int w) { return lane % 4 * 2 + w * 8; }
DEVICE int sum_row(int lane, int i) { return lane / 4 + i / 2 * 8; }
DEVICE int sum_column(int lane, int i) { return lane % 4 * 2 + i % 2; }

#else

constexpr int MATRIX_N = 16;

#if defined(__GFX11__)

#define MATRIX_HAS_HALF_SUMS 1
constexpr int FRAGMENT_A_WORDS = 8, HALF_SUMS_IN_WORD = 1;
DEVICE int a_k(int, int w) { return 2 * w; }
DEVICE int sum_column(int lane, int i) { return WAVE / 16 * i + lane / 16; }

#elif defined(__GFX12__)

// The hardware orders k differently, but in the same way for a and b, so the sums are the same.
#define MATRIX_HAS_HALF_SUMS 1
constexpr int FRAGMENT_A_WORDS = 128 / WAVE, HALF_SUMS_IN_WORD = 2;
DEVICE int sum_column(int lane, int i) { return lane / 16 % 2 * 8 + lane / 32 * 4 + i; }
DEVICE int a_k(int lane, int w) { return sum_column(lane, 2 * w); }

#else

static_assert(WAVE == 64, "MFMA needs waves of 64");
#define MATRIX_HAS_HALF_SUMS 0
constexpr int FRAGMENT_A_WORDS = 2;
DEVICE int sum_column(int lane, int i) { return lane / 16 * 4 + i; }
DEVICE int a_k(int lane, int w) { return lane / 16 * 4 + 2 * w; }

#endif

constexpr int FRAGMENT_B_WORDS = FRAGMENT_A_WORDS;
DEVICE int a_row(int lane, int) { return lane % 16; }
DEVICE int b_column(int lane, int) { return lane % 16; }
DEVICE int b_k(int lane, int w) { return a_k(lane, w); }
DEVICE int sum_row(int lane, int) { return lane % 16; }

#endif

constexpr int MATRIX_SUMS = MATRIX_M * MATRIX_N / WAVE;

struct FragmentA { u32 word[FRAGMENT_A_WORDS]; };
struct FragmentB { u32 word[FRAGMENT_B_WORDS]; };
struct FloatSums { float value[MATRIX_SUMS]; };

DEVICE float sum_at(const FloatSums &sums, int i) { return sums.value[i]; }

#if MATRIX_HAS_HALF_SUMS
struct HalfSums { u32 word[MATRIX_SUMS / HALF_SUMS_IN_WORD]; };

DEVICE float sum_at(const HalfSums &sums, int i) {
    return half_to_float(sums.word[i / HALF_SUMS_IN_WORD] >> i % HALF_SUMS_IN_WORD * 16);
}
#endif

#if defined(__CUDACC__) && __CUDA_ARCH__ >= 800

DEVICE void mma(const FragmentA &a, const FragmentB &b, FloatSums &sums) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(sums.value[0]), "+f"(sums.value[1]), "+f"(sums.value[2]), "+f"(sums.value[3])
        : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b.word[0]), "r"(b.word[1]));
}

DEVICE void mma(const FragmentA &a, const FragmentB &b, HalfSums &sums) {
    asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
        : "+r"(sums.word[0]), "+r"(sums.word[1])
        : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b.word[0]), "r"(b.word[1]));
}

#elif defined(__CUDACC__)  // Turing's instruction has K = 8.

DEVICE void mma(const FragmentA &a, const FragmentB &b, FloatSums &sums) {
    UNROLL for (int half = 0; half < 2; half++) {
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(sums.value[0]), "+f"(sums.value[1]), "+f"(sums.value[2]), "+f"(sums.value[3])
            : "r"(a.word[2 * half]), "r"(a.word[2 * half + 1]), "r"(b.word[half]));
    }
}

DEVICE void mma(const FragmentA &a, const FragmentB &b, HalfSums &sums) {
    UNROLL for (int half = 0; half < 2; half++) {
        asm("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3}, {%4}, {%0, %1};"
            : "+r"(sums.word[0]), "+r"(sums.word[1])
            : "r"(a.word[2 * half]), "r"(a.word[2 * half + 1]), "r"(b.word[half]));
    }
}

#else

#if defined(__GFX9__)
#define FLOAT_PRODUCT(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)
#else
#include "arch/amd_wmma.h"
#define FLOAT_PRODUCT wmma_f32
#endif

template <class Words> DEVICE Halves<sizeof(Words) / 2> as_halves(const Words &words) {
    return __builtin_bit_cast(Halves<sizeof(Words) / 2>, words);
}

DEVICE void mma(const FragmentA &a, const FragmentB &b, FloatSums &sums) {
    typedef float Floats __attribute__((ext_vector_type(MATRIX_SUMS)));
    sums = __builtin_bit_cast(FloatSums, FLOAT_PRODUCT(as_halves(b), as_halves(a), __builtin_bit_cast(Floats, sums)));
}

#if MATRIX_HAS_HALF_SUMS
DEVICE void mma(const FragmentA &a, const FragmentB &b, HalfSums &sums) {
    sums = __builtin_bit_cast(HalfSums, wmma_f16(as_halves(b), as_halves(a), as_halves(sums)));
}
#endif

#endif

// The names in earlier releases.
#define MatrixA FragmentA
#define MatrixB FragmentB
#define a_depth a_k
#define b_depth b_k

#endif
