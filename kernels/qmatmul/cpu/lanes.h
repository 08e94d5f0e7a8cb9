// The dot product of a group of weights and a group of activations, accumulated in vector lanes that are summed at the
// end. With AVX2 it uses x86-64-v3 intrinsics. Otherwise it is plain C, which the compiler vectorises.
#include "../types/weights.h"

typedef struct {
    signed char q[32];
    float scale, extra;
} Activations;

#if AVX2
#include <immintrin.h>

typedef __m256 Lanes;

DEVICE Lanes zero_lanes(void) { return _mm256_setzero_ps(); }

// Lanes 0-3 hold the first 16 products and lanes 4-7 the rest. maddubs wants one unsigned operand, so the
// weights' signs move to the activations, which never hold -128.
DEVICE Lanes add_product(Lanes sum, const Group *w, const Activations *x) {
    const __m256i a =
        _mm256_set_m128i(_mm_loadu_si128((const __m128i *)w->q + 1), _mm_loadu_si128((const __m128i *)w->q));
    const __m256i b = _mm256_loadu_si256((const __m256i *)x->q);
    const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(a), _mm256_sign_epi8(b, a));
    const __m256 products = _mm256_cvtepi32_ps(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
    const __m256 scales =
        _mm256_set_m128(_mm_set1_ps(SCALING == TWO_SCALES ? w->extra : w->scale), _mm_set1_ps(w->scale));
    if (HAS_OFFSETS) sum = _mm256_sub_ps(sum, _mm256_set1_ps(offset_product(w->extra, x->scale, x->extra) / 8));
    return _mm256_fmadd_ps(products, _mm256_mul_ps(scales, _mm256_set1_ps(x->scale)), sum);
}

DEVICE float horizontal_sum(Lanes sum) {
    __m128 four = _mm_add_ps(_mm256_castps256_ps128(sum), _mm256_extractf128_ps(sum, 1));
    four = _mm_hadd_ps(four, four);
    return _mm_cvtss_f32(_mm_hadd_ps(four, four));
}

#else

typedef float Lanes;

DEVICE Lanes zero_lanes(void) { return 0; }

DEVICE int dot_bytes(const signed char *a, const signed char *b, int count) {
    int sum = 0;
    for (int i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

DEVICE Lanes add_product(Lanes sum, const Group *w, const Activations *x) {
    const signed char *q = (const signed char *)w->q;
    const int first = dot_bytes(q, x->q, SCALING == TWO_SCALES ? 16 : 32);
    const int second = SCALING == TWO_SCALES ? dot_bytes(q + 16, x->q + 16, 16) : 0;
    return add_scaled(sum, first, second, w->scale, w->extra, x->scale, x->extra);
}

DEVICE float horizontal_sum(Lanes sum) { return sum; }

#endif
