// The primitives in which compilers and archs differ. Kernels use these and include no system header.
//
// A wave is what NVIDIA calls a warp. The headers in arch/ define:
//
//   DEVICE, KERNEL(threads), SHARED, UNROLL   the qualifiers of a function, an entry point, shared memory and a loop
//   DEVICE_MEMBER                             the qualifiers of a member function
//   WAVE                                      the wave size, 32 or 64
//   thread_x, block_x, block_y, grid_x        threadIdx.x, blockIdx.x, blockIdx.y and gridDim.x
//   barrier()                                 __syncthreads()
//   shuffle_xor(value, mask)                  the value in lane `lane ^ mask`, for a constant mask below 32; DPP on AMD
//   wave_xor(value, mask)                     the same for a mask known only at run time; on AMD it goes through LDS
//   wave_sum(value)                           the sum over the wave, in every lane
//   dot4(a, b, sum)                           `sum` plus the products of four pairs of signed bytes
//   round_to_int, half_to_float, float_to_half
//
// A CPU has ON_CPU, DEVICE, UNROLL, round_to_int, half_to_float and the loads.
#ifndef PORTABILITY_H
#define PORTABILITY_H

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef long long i64;

#if defined(__CUDACC__)
#include "arch/cuda.h"
#elif defined(__AMDGCN__)
#include "arch/amd.h"
#else
#include "arch/cpu.h"
#endif

#ifndef ON_CPU

struct alignas(16) Words4 { u32 word[4]; };
struct alignas(8) Floats2 { float x, y; };
struct alignas(16) Floats4 { float value[4]; };

DEVICE u32 load_u16(const u8 *from) { return *(const u16 *)from; }

// Loads `count` words from an even address. The loads are aligned, and none reads past the last byte requested.
DEVICE void load_words(u32 *to, const u8 *from, int count) {
    const u32 skew = (u32)(i64)from & 2;
    const u32 *words = (const u32 *)(from - skew);
    u32 low = words[0];
    UNROLL for (int i = 0; i < count; i++) {
        const u32 high = i + 1 < count ? words[i + 1] : load_u16(from + 4 * count - 2);
        to[i] = (u32)(((unsigned long long)high << 32 | low) >> 8 * skew);
        low = high;
    }
}

// Loads `count` words, a multiple of 4, from an address that is a multiple of 16.
DEVICE void load_aligned_words(u32 *to, const u8 *from, int count) {
    UNROLL for (int i = 0; i < count; i += 4) {
        const Words4 four = *(const Words4 *)(from + 4 * i);
        UNROLL for (int j = 0; j < 4; j++) to[i + j] = four.word[j];
    }
}

#if defined(__CUDACC__)
#include "arch/cuda_wave.h"
#else
#include "arch/amd_wave.h"
#endif

#endif

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

// The name in earlier releases.
#define wave_read read_lane

#endif
