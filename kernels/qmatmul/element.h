// The type of the activations that a kernel reads, or of the outputs that it writes. Any device.
//
// A plan sets ELEMENT to FLOAT32, FLOAT16 or BFLOAT16. All arithmetic is in float32.
//
//   Element, Elements4               one stored value, and on a GPU four that are loaded together
//   from_element, from_elements4     to a float, and to Floats4
//   to_element                       from a float
//   to_16_bits                       from a float to an operand of BLAS: bf16 if ELEMENT is, and otherwise f16
//
// They are macros, so that the float32 kernels compile from exactly the tokens that were measured.
#define FLOAT32 0
#define FLOAT16 1
#define BFLOAT16 2

#if ELEMENT == BFLOAT16
#define to_16_bits float_to_bfloat
#else
#define to_16_bits float_to_half
#endif

#if ELEMENT == FLOAT32

#define Element float
#define Elements4 Floats4
#define from_element(value) value
#define from_elements4(four) four
#define to_element(value) value

#else
#include "small_floats.h"

#define Element u16
#define to_element(value) (u16)to_16_bits(value)

DEVICE float from_element(u32 bits) {
#if ELEMENT == BFLOAT16
    return bfloat_to_float(bits);
#elif defined(ON_CPU)
    // A CPU's half_to_float takes only finite values.
    if ((bits & 0x7c00) == 0x7c00) return float_of_bits((bits & 0x8000) << 16 | bits << 13 | 0x7f800000);
    return half_to_float(bits);
#else
    return half_to_float(bits);
#endif
}

#ifndef ON_CPU
struct alignas(8) Elements4 { u32 low, high; };

DEVICE Floats4 from_elements4(Elements4 four) {
    return {{from_element(four.low & 0xffff), from_element(four.low >> 16),
             from_element(four.high & 0xffff), from_element(four.high >> 16)}};
}
#endif

#endif
