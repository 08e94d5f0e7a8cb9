// The state of an online softmax, and the merging of outputs that were computed over different keys. Scores are
// multiplied by log2(e), so all exponentials have base 2.
#ifndef MERGE_H
#define MERGE_H
#include "extensions.h"
#include "halves.h"

// A chunk is eight values of a row, which are 16 bytes in f16.
constexpr int CHUNKS = HEAD / 8;
// Stands for minus infinity. It is finite, so that the difference of two scores is never NaN.
constexpr float MIN_SCORE = -1e30f;

struct alignas(16) Floats8 { float value[8]; };
struct alignas(16) Halves8 { u16 value[8]; };
// The sum of 2^score over the keys so far is row_sum * 2^row_max.
struct alignas(8) SoftmaxState { float row_max, row_sum; };

DEVICE u32 thread() { return thread_x(); }

// Like shuffle_xor, but `mask` may also be 32 in a wave of 64 from RDNA3 on.
DEVICE float shuffle_xor_wide(float value, int mask) {
#if (defined(__GFX11__) || defined(__GFX12__)) && WAVE == 64
    if (mask == 32) return uint_as_float(__builtin_amdgcn_permlane64(float_as_uint(value)));
#endif
    return shuffle_xor(value, mask);
}

// The hardware's approximations. The namespace keeps them apart from the vendors' own overloads.
namespace math {
#if defined(__CUDACC__)
DEVICE float fmax(float a, float b) { return fmaxf(a, b); }
DEVICE float exp2(float power) {
    float value;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(value) : "f"(power));
    return value;
}
DEVICE float rcp(float value) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}
#else
DEVICE float rcp(float value) { return __builtin_amdgcn_rcpf(value); }
DEVICE float fmax(float a, float b) { return __builtin_fmaxf(a, b); }
DEVICE float exp2(float power) { return __builtin_amdgcn_exp2f(power); }
#endif
}  // namespace math

// A row that sees no key has the output 0.
DEVICE float rcp_or_zero(float row_sum) { return row_sum > 0 ? math::rcp(row_sum) : 0; }

DEVICE Words4 to_halves(const Floats8 &values) {
    Words4 chunk;
    UNROLL for (int i = 0; i < 4; i++) chunk.word[i] = pack_halves(values.value[2 * i], values.value[2 * i + 1]);
    return chunk;
}

DEVICE Floats8 to_floats(const Floats8 &values) { return values; }
DEVICE Floats8 to_floats(const Halves8 &halves) {
    Floats8 values;
    UNROLL for (int i = 0; i < 8; i++) values.value[i] = half_to_float(halves.value[i]);
    return values;
}

// Accumulates the weighted mean of one chunk over several partial outputs.
struct Merger {
    SoftmaxState state = {MIN_SCORE, 0};
    Floats8 sums = {};

    // Moves to a larger maximum. Doing this once for several outputs makes their additions independent.
    DEVICE_MEMBER void rescale(float row_max) {
        const float factor = math::exp2(state.row_max - row_max);
        state = {row_max, state.row_sum * factor};
        UNROLL for (int i = 0; i < 8; i++) sums.value[i] *= factor;
    }

    // `other.row_max` must not exceed the current maximum.
    DEVICE_MEMBER void add(SoftmaxState other, const Floats8 &outputs) {
        const float weight = other.row_sum * math::exp2(other.row_max - state.row_max);
        state.row_sum += weight;
        UNROLL for (int i = 0; i < 8; i++) sums.value[i] += outputs.value[i] * weight;
    }

    // Adds `count` partial outputs from shared memory.
    template <class Stored>
    DEVICE_MEMBER void add_all(const SoftmaxState *states, int state_stride, const Stored *outputs,
                               int stride, int count) {
        float row_max = state.row_max;
        _Pragma("unroll 4") for (int i = 0; i < count; i++) {
            row_max = math::fmax(row_max, states[i * state_stride].row_max);
        }
        rescale(row_max);
        _Pragma("unroll 4") for (int i = 0; i < count; i++) {
            add(states[i * state_stride], to_floats(Stored(outputs[i * stride])));
        }
    }

    DEVICE_MEMBER Floats8 values() const {
        const float inverse_sum = rcp_or_zero(state.row_sum);
        Floats8 outputs;
        UNROLL for (int i = 0; i < 8; i++) outputs.value[i] = sums.value[i] * inverse_sum;
        return outputs;
    }
};

#endif
