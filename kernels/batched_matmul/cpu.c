// c[i] = a[i] @ b[i].T on a CPU, for a[M][K] and b[N][K]. The operands are widened, and the compiler vectorises
// the innermost loop: along k in `inner`, and along n in `outer`.
#include "extensions.h"

#if INT8

typedef signed char Given;
typedef short Wide;
typedef int Sum, Result;

DEVICE Wide widen(Given value) { return value; }
DEVICE Result narrow(Sum sum) { return sum; }

#else

typedef u16 Given, Result;
typedef float Wide, Sum;

// Both conversions choose by masks, so that their loops vectorise, and keep infinities and NaNs.
DEVICE u32 either(int condition, u32 yes, u32 no) { return (yes & -condition) | (no & (condition - 1)); }

DEVICE Wide widen(Given half) {
    const int size = half & 0x7fff;
    const u32 normal = (size << 13) + either(size >= 0x7c00, 224 << 23, 112 << 23);
    return float_of_bits((u32)(half & 0x8000) << 16 | either(size < 0x400, bits_of_float(size * 0x1p-24f), normal));
}

// To the nearest, and to the even one at a tie.
DEVICE Result narrow(Sum sum) {
    const u32 bits = bits_of_float(sum), size = bits & 0x7fffffff;
    // The last place of a half is f16's smallest step, so adding one rounds a subnormal.
    const u32 subnormal = bits_of_float(float_of_bits(size) + 0.5f) - bits_of_float(0.5f);
    const u32 normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    const u32 finite = either(size < 113 << 23, subnormal, MIN(normal, 0x7c00));
    return (bits >> 16 & 0x8000) | either(size > 0x7f800000, 0x7e00, finite);
}

#endif

DEVICE void widen_all(Wide *restrict to, const Given *restrict from, int count) {
    for (int i = 0; i < count; i++) to[i] = widen(from[i]);
}

DEVICE void narrow_all(Result *restrict to, const Sum *restrict from) {
    for (int i = 0; i < M * N; i++) to[i] = narrow(from[i]);
}

// Rows are padded with zeros to whole vectors.
#define PADDED(count) (CEIL_DIV(count, 8) * 8)

void inner(const Given *a, const Given *b, Result *c, int batch) {
    Wide x[M][PADDED(K)] = {0}, y[N][PADDED(K)] = {0};
    Sum sums[M * N];
    for (; batch--; a += M * K, b += N * K, c += M * N) {
        for (int i = 0; i < M; i++) widen_all(x[i], a + i * K, K);
        for (int j = 0; j < N; j++) widen_all(y[j], b + j * K, K);
        for (int i = 0; i < M; i++) {
            for (int j = 0; j < N; j++) {
                Sum sum = 0;
                _Pragma("omp simd reduction(+ : sum)") for (int k = 0; k < PADDED(K); k++) sum += x[i][k] * y[j][k];
                sums[i * N + j] = sum;
            }
        }
        narrow_all(c, sums);
    }
}

void outer(const Given *a, const Given *b, Result *c, int batch) {
    Wide x[M * K], y[N * K], columns[K][PADDED(N)] = {0};
    Sum sums[M * N];
    for (; batch--; a += M * K, b += N * K, c += M * N) {
        widen_all(x, a, M * K);
        widen_all(y, b, N * K);
        for (int j = 0; j < N; j++) {
            for (int k = 0; k < K; k++) columns[k][j] = y[j * K + k];
        }
        for (int i = 0; i < M; i++) {
            Sum row[PADDED(N)] = {0};
            for (int k = 0; k < K; k++) {
                _Pragma("omp simd") for (int j = 0; j < PADDED(N); j++) row[j] += x[i * K + k] * columns[k][j];
            }
            __builtin_memcpy(sums + i * N, row, N * sizeof(Sum));
        }
        narrow_all(c, sums);
    }
}
