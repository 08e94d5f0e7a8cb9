// The interface of a quant type's decoder, which every kernel on every device shares.
//
// A decoder defines BLOCK_BYTES, BLOCK_GROUPS, SCALING and `Group decode(BLOCK_POINTER block, int group)`. A group is 32
// consecutive weights, as signed bytes with their scales.
//
// If a kernel defines ALLOW_Q_FACTOR, a decoder may define Q_FACTOR and return bytes that are so many times too large,
// where that takes fewer instructions. With ALLOW_Q_INTERLEAVE it may define Q_INTERLEAVE as a distance between words.
// Two words so far apart then hold the same eight weights, with bytes taken from each in turn. With ALLOW_Q_DIFFERENCE
// it may define Q_DIFFERENCE and return 16 words. The bytes are then those of the first eight less those of the rest.
//
// A decoder defines NIBBLE_BIAS if adding that to any of its bytes gives a value from 0 to 15.
//
// In the decoders' comments, d and dmin are a block's f16 factors, as in ggml: they multiply its integer scales and
// offsets.
#ifndef GROUP_H
#define GROUP_H
#include "extensions.h"

#define ONE_SCALE 0         // weight = scale * q
#define SCALE_AND_OFFSET 1  // weight = scale * q - extra
#define TWO_SCALES 2        // weight = scale * q for the first 16, and extra * q for the rest
#define TWO_OFFSETS 3       // weight = scale * q - offset; extra holds dmin, and a byte for each half's offset

typedef struct {
#ifdef ALLOW_Q_DIFFERENCE
    u32 q[16];
#else
    u32 q[8];
#endif
    float scale, extra;
} Group;

#ifndef BLOCKS_IN_SHARED_MEMORY
#define in_register(constant) constant
#endif

#define LOW_NIBBLES 0x0f0f0f0fu
#define LOW_BITS 0x01010101u

// Subtracts `amount` from each of four bytes below 128, with no borrow between them.
DEVICE u32 bytes_minus(u32 bytes, u32 amount) { return (bytes + (0x80 - amount) * LOW_BITS) ^ 0x80808080u; }

// Moves bit i of the low four bits to bit 0 of byte i.
DEVICE u32 spread_bits(u32 bits) { return (bits & 15) * 0x00204081u & LOW_BITS; }

// The address must be a multiple of 4.
DEVICE u32 load_u32(const u8 *from) {
#ifdef ON_CPU
    return load_u16(from) | load_u16(from + 2) << 16;
#else
    return *(const u32 *)from;
#endif
}

// A decoder reads its block only with `block[i]` and the load functions, and its codebook with CODEBOOK_ENTRY.
#if defined(__AMDGCN__)
#include "raw_group.h"
#define BLOCK_POINTER BlockPointer
#define CODEBOOK_ENTRY(block, index) load_entry(block, CODEBOOK, index)
#elif defined(BLOCKS_IN_SHARED_MEMORY)
#include "shared_block.h"
#define BLOCK_POINTER SharedBlock
#define CODEBOOK_ENTRY(block, index) shared_entry(CODEBOOK, index)
#else
#define BLOCK_POINTER const u8 *
#define CODEBOOK_ENTRY(block, index) CODEBOOK[index]
#endif

#endif
