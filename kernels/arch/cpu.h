// The primitives of portability.h on a CPU, in C99.
#define ON_CPU
#define DEVICE static inline __attribute__((always_inline))
#define UNROLL

DEVICE int round_to_int(float value) { return (int)(value + (value < 0 ? -0.5f : 0.5f)); }
// Shifts the exponent and mantissa into a float's fields, then corrects the exponent bias. Finite values only.
DEVICE float half_to_float(u32 bits) {
    union { u32 bits; float value; } wide = {(bits & 0x8000) << 16 | (bits & 0x7fff) << 13};
    return (bits & 0x7c00) ? wide.value * 0x1p112f : (bits & 0x8000 ? -0x1p-24f : 0x1p-24f) * (bits & 0x3ff);
}

DEVICE u32 load_u16(const u8 *from) { return from[0] | from[1] << 8; }
DEVICE void load_words(u32 *to, const u8 *from, int count) { __builtin_memcpy(to, from, 4 * count); }
DEVICE void load_aligned_words(u32 *to, const u8 *from, int count) { __builtin_memcpy(to, from, 4 * count); }
