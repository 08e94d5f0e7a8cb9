// The 16 x 16 x 16 WMMA instructions under one name each, for RDNA3, RDNA4 and gfx1250 in every wave size.
//
// wmma_i32 multiplies signed bytes, without saturation. wmma_f32 and wmma_f16 multiply f16; RDNA3 keeps f16 sums in
// the low halves of their words. The arguments are vectors of the sizes that the arch's builtins take.
#ifndef AMD_WMMA_H
#define AMD_WMMA_H

#if defined(__gfx1250__) || defined(__gfx1251__)

// gfx1250 has RDNA4's layout of rows, columns and sums in waves of 32, but only deeper instructions: K = 64 for int8
// and K = 32 for f16. Both operands get zeros in the same places, so the order of k does not matter.
#define WMMA_INT8_K 64

template <class T, int COUNT> using WmmaVector = T __attribute__((ext_vector_type(COUNT)));

template <class Wide, class Narrow> DEVICE Wide zero_padded(Narrow values) {
    Wide wide = {};
    UNROLL for (int i = 0; i < sizeof values / sizeof values[0]; i++) wide[i] = values[i];
    return wide;
}

// The operands may have 2 or 4 words, for K = 16 or K = 32.
template <class Operand, class Sums> DEVICE Sums wmma_i32(Operand a, Operand b, Sums c) {
    typedef WmmaVector<int, 8> Wide;
    return __builtin_amdgcn_wmma_i32_16x16x64_iu8(true, zero_padded<Wide>(a), true, zero_padded<Wide>(b), c, false, false);
}

#define WMMA_PADDED(builtin, a, b, c) \
    builtin(false, zero_padded<WmmaVector<_Float16, 16>>(a), false, zero_padded<WmmaVector<_Float16, 16>>(b), 0, c, \
            false, false)
#define wmma_f32(a, b, c) WMMA_PADDED(__builtin_amdgcn_wmma_f32_16x16x32_f16, a, b, c)
#define wmma_f16(a, b, c) WMMA_PADDED(__builtin_amdgcn_wmma_f16_16x16x32_f16, a, b, c)

#else

#define WMMA_INT8_K 16

#if defined(__GFX11__) && WAVE == 32
#define WMMA_BUILTIN(name) __builtin_amdgcn_wmma_##name##_w32
#elif defined(__GFX11__)
#define WMMA_BUILTIN(name) __builtin_amdgcn_wmma_##name##_w64
#elif WAVE == 32
#define WMMA_BUILTIN(name) __builtin_amdgcn_wmma_##name##_w32_gfx12
#else
#define WMMA_BUILTIN(name) __builtin_amdgcn_wmma_##name##_w64_gfx12
#endif

#define wmma_i32(a, b, c) WMMA_BUILTIN(i32_16x16x16_iu8)(true, a, true, b, c, false)
#define wmma_f32(a, b, c) WMMA_BUILTIN(f32_16x16x16_f16)(a, b, c)
#if defined(__GFX11__)
#define wmma_f16(a, b, c) WMMA_BUILTIN(f16_16x16x16_f16)(a, b, c, false)
#else
#define wmma_f16(a, b, c) WMMA_BUILTIN(f16_16x16x16_f16)(a, b, c)
#endif

#endif
#endif
