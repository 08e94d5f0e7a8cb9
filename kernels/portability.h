// The few primitives in which compilers and archs differ. Kernels use these and include no system header.
#ifndef PORTABILITY_H
#define PORTABILITY_H

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef long long i64;

#if defined(__CUDACC__)

#define DEVICE static __device__ __forceinline__
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define SHARED __shared__
#define UNROLL _Pragma("unroll")
#define WAVE 32

DEVICE int thread_x() { return threadIdx.x; }
DEVICE int block_x() { return blockIdx.x; }
DEVICE int block_y() { return blockIdx.y; }
DEVICE int grid_x() { return gridDim.x; }
DEVICE void barrier() { __syncthreads(); }
// The value held by lane `lane ^ mask`.
DEVICE float wave_xor(float value, int mask) { return __shfl_xor_sync(~0u, value, mask); }
// `sum` plus the products of four signed bytes.
DEVICE int dot4(u32 a, u32 b, int sum) { return __dp4a((int)a, (int)b, sum); }
DEVICE int round_to_int(float value) { return __float2int_rn(value); }
DEVICE float half_to_float(u32 bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((u16)bits));
    return value;
}
DEVICE u32 float_to_half(float value) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

#elif defined(__AMDGCN__)

#define DEVICE static __device__ __forceinline__
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define SHARED __shared__
#define UNROLL _Pragma("unroll")
// Set with the compiler's wave size, which holds for a whole translation unit.
#define WAVE AUTOTUNE_WAVE_SIZE

DEVICE int thread_x() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE int block_x() { return __builtin_amdgcn_workgroup_id_x(); }
DEVICE int block_y() { return __builtin_amdgcn_workgroup_id_y(); }
DEVICE int grid_x() { return gridDim.x; }
DEVICE void barrier() { __syncthreads(); }
// `mask` is under 32: before RDNA4, RDNA permutes each half of a wave of 64 by itself.
DEVICE float wave_xor(float value, int mask) {
    const int from = thread_x() % WAVE ^ mask;
    return __builtin_bit_cast(float, __builtin_amdgcn_ds_bpermute(4 * from, __builtin_bit_cast(int, value)));
}
DEVICE float wave_read(float value, int lane) {
    return __builtin_bit_cast(float, __builtin_amdgcn_readlane(__builtin_bit_cast(int, value), lane));
}
DEVICE int dot4(u32 a, u32 b, int sum) {
#if defined(__GFX11__) || defined(__GFX12__)
    return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
#elif __has_builtin(__builtin_amdgcn_sdot4)
    return __builtin_amdgcn_sdot4(a, b, sum, false);
#else  // gfx900 and some others have no such instruction
    UNROLL for (int shift = 0; shift < 32; shift += 8) sum += (signed char)(a >> shift) * (signed char)(b >> shift);
    return sum;
#endif
}
DEVICE int round_to_int(float value) { return (int)__builtin_rintf(value); }
DEVICE float half_to_float(u32 bits) { return __builtin_bit_cast(_Float16, (u16)bits); }
DEVICE u32 float_to_half(float value) { return __builtin_bit_cast(u16, (_Float16)value); }

#else  // C99 on a CPU

#define ON_CPU
#define DEVICE static inline __attribute__((always_inline))
#define UNROLL

DEVICE int round_to_int(float value) { return (int)(value + (value < 0 ? -0.5f : 0.5f)); }
// Moves the fields into a float's, then rescales for the exponent bias. Finite values only.
DEVICE float half_to_float(u32 bits) {
    union { u32 bits; float value; } wide = {(bits & 0x8000) << 16 | (bits & 0x7fff) << 13};
    return (bits & 0x7c00) ? wide.value * 0x1p112f : (bits & 0x8000 ? -0x1p-24f : 0x1p-24f) * (bits & 0x3ff);
}

#endif

#ifdef ON_CPU

DEVICE u32 load_u16(const u8 *from) { return from[0] | from[1] << 8; }
DEVICE void load_words(u32 *to, const u8 *from, int count) { __builtin_memcpy(to, from, 4 * count); }
DEVICE void load_aligned_words(u32 *to, const u8 *from, int count) { __builtin_memcpy(to, from, 4 * count); }

#else

struct alignas(16) Words4 { u32 word[4]; };
struct alignas(8) Floats2 { float x, y; };
struct alignas(16) Floats4 { float value[4]; };

DEVICE u32 load_u16(const u8 *from) { return *(const u16 *)from; }

// From an even address, in aligned loads that never pass the last byte asked for.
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

// From a multiple of 16 bytes; `count` is a multiple of 4.
DEVICE void load_aligned_words(u32 *to, const u8 *from, int count) {
    UNROLL for (int i = 0; i < count; i += 4) {
        const Words4 four = *(const Words4 *)(from + 4 * i);
        UNROLL for (int j = 0; j < 4; j++) to[i + j] = four.word[j];
    }
}

DEVICE float wave_sum(float value) {
    UNROLL for (int mask = 16; mask > 0; mask /= 2) value += wave_xor(value, mask);
#if WAVE == 64
    value = wave_read(value, 0) + wave_read(value, 32);
#endif
    return value;
}

#endif

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

#endif
