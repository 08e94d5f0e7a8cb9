// Conversions between float and the bits of bf16, f16 and fp8 values, on any device. They round to nearest even.
//
// A GPU has half_to_float and float_to_half from portability.h. This header adds a CPU's float_to_half.
#ifndef SMALL_FLOATS_H
#define SMALL_FLOATS_H
#include "extensions.h"

DEVICE float bfloat_to_float(u32 bits) { return float_of_bits(bits << 16); }

DEVICE u32 float_to_bfloat(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    u16 bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    const u32 bits = bits_of_float(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

#ifdef ON_CPU
DEVICE u32 float_to_half(float value) {
    const u32 sign = bits_of_float(value) >> 16 & 0x8000, bits = bits_of_float(value) & 0x7fffffff;
    if (bits >= 0x47800000) return sign | (bits > 0x7f800000 ? 0x7e00 : 0x7c00);
    // The floats from 0.5 up are 2^-24 apart, as subnormal halves are, so this sum does the rounding.
    if (bits < 0x38800000) return sign | (bits_of_float(float_of_bits(bits) + 0.5f) - 0x3f000000);
    return sign | (bits - 0x38000000 + 0xfff + (bits >> 13 & 1)) >> 13;
}
#endif

// The value of an fp8 number that is finite.
DEVICE float finite_fp8(u32 bits, int mantissa_bits, int bias) {
    const int exponent = (bits & 127) >> mantissa_bits, mantissa = bits & ((1 << mantissa_bits) - 1);
    const float unit = float_of_bits((u32)(127 + MAX(exponent, 1) - bias - mantissa_bits) << 23 | (bits & 128) << 24);
    return unit * (exponent ? mantissa + (1 << mantissa_bits) : mantissa);
}

#define FP8_NAN float_of_bits(0x7fc00000)

// OCP's two formats, and the two of CDNA3, which have no negative zero and no infinity.
DEVICE float e4m3fn_to_float(u32 bits) { return (bits & 127) == 127 ? FP8_NAN : finite_fp8(bits, 3, 7); }
DEVICE float e5m2_to_float(u32 bits) {
    return (bits & 124) == 124 ? float_of_bits(bits << 24 | bits << 21 | 0x7f800000) : finite_fp8(bits, 2, 15);
}
DEVICE float e4m3fnuz_to_float(u32 bits) { return bits == 128 ? FP8_NAN : finite_fp8(bits, 3, 8); }
DEVICE float e5m2fnuz_to_float(u32 bits) { return bits == 128 ? FP8_NAN : finite_fp8(bits, 2, 16); }

// The fp8 bits of a number's magnitude, which are at most `largest`.
DEVICE u32 fp8_magnitude(float value, int mantissa_bits, int bias, u32 largest) {
    const u32 bits = bits_of_float(value) & 0x7fffffff, dropped = 23 - mantissa_bits;
    // The floats from this one up are as far apart as subnormal fp8 values are.
    const u32 rounder = (u32)(128 - bias + dropped) << 23;
    if (bits < (u32)(128 - bias) << 23) return bits_of_float(float_of_bits(bits) + float_of_bits(rounder)) - rounder;
    const u32 rounded = bits - ((u32)(127 - bias) << 23) + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1);
    return MIN(rounded >> dropped, largest);
}

DEVICE u32 ocp_fp8(float value, u32 magnitude) {
    return value != value ? 127 : magnitude | (bits_of_float(value) >> 24 & 128);
}
DEVICE u32 fnuz_fp8(float value, u32 magnitude) {
    return value != value ? 128 : magnitude ? ocp_fp8(value, magnitude) : 0;
}

// These saturate: a value out of range becomes the largest finite one.
DEVICE u32 float_to_e4m3fn(float value) { return ocp_fp8(value, fp8_magnitude(value, 3, 7, 126)); }
DEVICE u32 float_to_e5m2(float value) { return ocp_fp8(value, fp8_magnitude(value, 2, 15, 123)); }
DEVICE u32 float_to_e4m3fnuz(float value) { return fnuz_fp8(value, fp8_magnitude(value, 3, 8, 127)); }
DEVICE u32 float_to_e5m2fnuz(float value) { return fnuz_fp8(value, fp8_magnitude(value, 2, 16, 127)); }

#endif
