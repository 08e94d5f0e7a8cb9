// Reductions over the lanes that share a row: LANES lanes that are STRIDE apart.
//
// REDUCE_SUM(value, LANES, STRIDE) and REDUCE_MAX are statements that replace `value` with the result in every lane.
#ifndef REDUCE_H
#define REDUCE_H
#include "merge.h"

#define BUTTERFLY_SUM(value, LANES, STRIDE) \
    UNROLL for (int lanes = 1; lanes < LANES; lanes *= 2) { value += shuffle_xor_wide(value, lanes * STRIDE); }
#define BUTTERFLY_MAX(value, LANES, STRIDE)                                 \
    UNROLL for (int lanes = 1; lanes < LANES; lanes *= 2) {                 \
        value = math::fmax(value, shuffle_xor_wide(value, lanes * STRIDE)); \
    }

// Only matrix_cores.h has an OPERANDS_HEADER.
#if defined(__GFX9__) && defined(OPERANDS_HEADER)

// DPP cannot exchange lanes that are 16 apart on CDNA, but an MFMA can. Its B operand holds b[l / 16][l % 16] in lane l,
// and row i of this A picks row i % 4 of B. Accumulator r of lane l is then the value of lane 16 * r + l % 16. The
// result is exact for finite values.
typedef float Gathered __attribute__((ext_vector_type(4)));

template <int LANES, int STRIDE> DEVICE Gathered gather_row(float value) {
    static_assert(LANES == 4 && STRIDE == 16, "this is the layout of a 16 x 16 MFMA's sums");
    const float pick = thread() % 4 == thread() / 16 % 4;
    return __builtin_amdgcn_mfma_f32_16x16x4f32(pick, value, Gathered{}, 0, 0, 0);
}

DEVICE float sum_of(Gathered all) { return (all[0] + all[1]) + (all[2] + all[3]); }
DEVICE float max_of(Gathered all) { return math::fmax(math::fmax(all[0], all[1]), math::fmax(all[2], all[3])); }

#define REDUCE_SUM(value, LANES, STRIDE) value = sum_of(gather_row<LANES, STRIDE>(value));
#define REDUCE_MAX(value, LANES, STRIDE) value = max_of(gather_row<LANES, STRIDE>(value));

#elif defined(__AMDGCN__)

#define REDUCE_SUM(value, LANES, STRIDE)                        \
    if constexpr (STRIDE == 1) value = lanes_sum<LANES>(value); \
    else BUTTERFLY_SUM(value, LANES, STRIDE)
#define REDUCE_MAX BUTTERFLY_MAX

#else

#define REDUCE_SUM BUTTERFLY_SUM
#define REDUCE_MAX BUTTERFLY_MAX

#endif
#endif
