// c[i] = a[i] @ b[i].T for a[M][K] and b[N][K], on one CPU thread.
//
// Tile:  one whole product, whose operands are first widened.
// Lanes: the compiler vectorises the innermost loop, along k in `inner` and along n in `outer`.
// Archs: any CPU.
#include "extensions.h"

#if INT8

typedef signed char Input;
typedef short Wide;
typedef int Sum, Result;

DEVICE Wide widen(Input value) { return value; }
DEVICE Result narrow(Sum sum) { return sum; }

#else

typedef u16 Input, Result;
typedef float Wide, Sum;

// Both conversions select with masks instead of branches, so that their loops vectorise. They keep infinities and NaNs.
DEVICE u32 select_bits(int condition, u32 yes, u32 no) { return (yes & -condition) | (no & (condition - 1)); }

DEVICE Wide widen(Input half) {
    const int magnitude = half & 0x7fff;
    const u32 normal = (magnitude << 13) + select_bits(magnitude >= 0x7c00, 224 << 23, 112 << 23);
    return uint_as_float((u32)(half & 0x8000) << 16 | select_bits(magnitude < 0x400,
        float_as_uint(magnitude * 0x1p-24f), normal));
}

// Rounds to nearest, with ties to even.
DEVICE Result narrow(Sum sum) {
    const u32 bits = float_as_uint(sum), magnitude = bits & 0x7fffffff;
    // One ulp of 0.5f equals the smallest f16 subnormal, so adding 0.5f rounds a subnormal result.
    const u32 subnormal = float_as_uint(uint_as_float(magnitude) + 0.5f) - float_as_uint(0.5f);
    const u32 normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const u32 finite = select_bits(magnitude < 113 << 23, subnormal, MIN(normal, 0x7c00));
    return (bits >> 16 & 0x8000) | select_bits(magnitude > 0x7f800000, 0x7e00, finite);
}

#endif

DEVICE void widen_all(Wide *restrict to, const Input *restrict from, int count) {
    for (int i = 0; i < count; i++) to[i] = widen(from[i]);
}

DEVICE void narrow_all(Result *restrict to, const Sum *restrict from) {
    for (int i = 0; i < M * N; i++) to[i] = narrow(from[i]);
}

// Rows are padded with zeros to whole vectors.
#define PADDED(count) (CEIL_DIV(count, 8) * 8)

void inner(const Input *a, const Input *b, Result *c, int batch) {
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

void outer(const Input *a, const Input *b, Result *c, int batch) {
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
