// Weighted means of value rows, and how those over different keys merge. Scores are in powers of two.
#ifndef MEAN_H
#define MEAN_H
#include "extensions.h"
#include "halves.h"

#define METHOD __device__ __forceinline__

// A chunk is eight values of a row: 16 bytes of f16.
constexpr int CHUNKS = HEAD / 8;
// Finite, so that no difference of two is NaN.
constexpr float NO_SCORE = -1e30f;

struct alignas(16) Floats8 { float value[8]; };
struct alignas(16) Halves8 { u16 value[8]; };
// The keys so far weigh total * 2^reference.
struct alignas(8) Weight { float reference, total; };

DEVICE u32 thread() { return thread_x(); }

// As wave_xor, and also across the halves of a wave of 64 where that needs an instruction of its own.
DEVICE float lane_xor(float value, int mask) {
#if defined(__GFX11__) && WAVE == 64
    if (mask == 32) return float_of_bits(__builtin_amdgcn_permlane64(bits_of_float(value)));
#endif
    return wave_xor(value, mask);
}

#if defined(__CUDACC__)
DEVICE float larger(float a, float b) { return fmaxf(a, b); }
DEVICE float two_to(float power) {
    float value;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(value) : "f"(power));
    return value;
}
DEVICE float one_over(float value) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}
#else
DEVICE float one_over(float value) { return __builtin_amdgcn_rcpf(value); }
DEVICE float larger(float a, float b) { return __builtin_fmaxf(a, b); }
DEVICE float two_to(float power) { return __builtin_amdgcn_exp2f(power); }
#endif

// Keys that weigh nothing have the mean 0.
DEVICE float reciprocal(float total) { return total > 0 ? one_over(total) : 0; }

DEVICE Words4 packed(const Floats8 &values) {
    Words4 chunk;
    UNROLL for (int i = 0; i < 4; i++) chunk.word[i] = pack_halves(values.value[2 * i], values.value[2 * i + 1]);
    return chunk;
}

DEVICE Floats8 widened(const Floats8 &values) { return values; }
DEVICE Floats8 widened(const Halves8 &halves) {
    Floats8 values;
    UNROLL for (int i = 0; i < 8; i++) values.value[i] = half_to_float(halves.value[i]);
    return values;
}

struct Mean {
    Weight weight = {NO_SCORE, 0};
    Floats8 sums = {};

    // Raising the reference once for many means lets their additions overlap.
    METHOD void raise(float reference) {
        const float kept = two_to(weight.reference - reference);
        weight = {reference, weight.total * kept};
        UNROLL for (int i = 0; i < 8; i++) sums.value[i] *= kept;
    }

    // `other` has no higher reference.
    METHOD void add(Weight other, const Floats8 &means) {
        const float added = other.total * two_to(other.reference - weight.reference);
        weight.total += added;
        UNROLL for (int i = 0; i < 8; i++) sums.value[i] += means.value[i] * added;
    }

    // Adds `count` means, from shared memory.
    template <class Stored> METHOD void add_all(const Weight *weights, int weight_stride, const Stored *means,
                                                int stride, int count) {
        float reference = weight.reference;
        _Pragma("unroll 4") for (int i = 0; i < count; i++) {
            reference = larger(reference, weights[i * weight_stride].reference);
        }
        raise(reference);
        _Pragma("unroll 4") for (int i = 0; i < count; i++) {
            add(weights[i * weight_stride], widened(Stored(means[i * stride])));
        }
    }

    METHOD Floats8 values() const {
        const float share = reciprocal(weight.total);
        Floats8 means;
        UNROLL for (int i = 0; i < 8; i++) means.value[i] = sums.value[i] * share;
        return means;
    }
};

#endif
