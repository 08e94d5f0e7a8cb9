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

// Sums of floats may not be reordered, so a row is summed in this many parts side by side.
#define PARTS (INT8 ? 1 : K % 8 == 0 ? 8 : 4)

DEVICE Sum dot(const Wide *x, const Wide *y) {
    Sum parts[PARTS] = {0}, sum = 0;
    for (int k = 0; k < K / PARTS; k++) {
        for (int part = 0; part < PARTS; part++) parts[part] += x[k * PARTS + part] * y[k * PARTS + part];
    }
    for (int k = K / PARTS * PARTS; k < K; k++) sum += x[k] * y[k];
    for (int part = 0; part < PARTS; part++) sum += parts[part];
    return sum;
}

void inner(const Given *a, const Given *b, Result *c, int batch) {
    for (; batch--; a += M * K, b += N * K, c += M * N) {
        Wide x[M * K], y[N * K];
        Sum sums[M * N];
        widen_all(x, a, M * K);
        widen_all(y, b, N * K);
        for (int i = 0; i < M; i++) {
            for (int j = 0; j < N; j++) sums[i * N + j] = dot(x + i * K, y + j * K);
        }
        narrow_all(c, sums);
    }
}

void outer(const Given *a, const Given *b, Result *c, int batch) {
    for (; batch--; a += M * K, b += N * K, c += M * N) {
        Wide x[M * K], y[N * K], columns[K][N];
        Sum sums[M * N];
        widen_all(x, a, M * K);
        widen_all(y, b, N * K);
        for (int j = 0; j < N; j++) {
            for (int k = 0; k < K; k++) columns[k][j] = y[j * K + k];
        }
        for (int i = 0; i < M; i++) {
            Sum row[N] = {0};
            for (int k = 0; k < K; k++) {
                // Unrolled early, this loop would be left scalar.
                _Pragma("GCC unroll 1") for (int j = 0; j < N; j++) row[j] += x[i * K + k] * columns[k][j];
            }
            __builtin_memcpy(sums + i * N, row, sizeof row);
        }
        narrow_all(c, sums);
    }
}
