// Arithmetic on two f16 values packed in a 32-bit word, with the first in the low half. Any GPU.
#ifndef HALVES_H
#define HALVES_H
#include "portability.h"

DEVICE float low_half(u32 pair) { return half_to_float(pair); }
DEVICE float high_half(u32 pair) { return half_to_float(pair >> 16); }

// Rounds both values to nearest.
DEVICE u32 pack_halves(float low, float high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    u32 pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
#elif defined(__AMDGCN__)
    typedef _Float16 Pair __attribute__((ext_vector_type(2)));
    return __builtin_bit_cast(u32, Pair{(_Float16)low, (_Float16)high});
#else
    return float_to_half(low) | float_to_half(high) << 16;
#endif
}

#if defined(__CUDACC__)

DEVICE u32 mul_half2(u32 a, u32 b) {
    u32 pair;
    asm("mul.f16x2 %0, %1, %2;" : "=r"(pair) : "r"(a), "r"(b));
    return pair;
}

#else

template <int COUNT> using Halves = _Float16 __attribute__((ext_vector_type(COUNT)));

DEVICE u32 mul_half2(u32 a, u32 b) {
    return __builtin_bit_cast(u32, __builtin_bit_cast(Halves<2>, a) * __builtin_bit_cast(Halves<2>, b));
}

#endif

// Returns `sum` plus the dot product of two pairs, computed in f32.
DEVICE float dot2(u32 a, u32 b, float sum) {
#if defined(__AMDGCN__)
#if __has_builtin(__builtin_amdgcn_fdot2)
    return __builtin_amdgcn_fdot2(__builtin_bit_cast(Halves<2>, a), __builtin_bit_cast(Halves<2>, b), sum, false);
#endif
#endif
    return sum + low_half(a) * low_half(b) + high_half(a) * high_half(b);
}

// The name in earlier releases.
#define multiply_halves mul_half2

#endif
