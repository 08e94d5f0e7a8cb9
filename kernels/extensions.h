// Operations that some archs speed up and that every arch and CPU can do, so kernels may use them anywhere.
#ifndef EXTENSIONS_H
#define EXTENSIONS_H
#include "portability.h"

// A constant array that device code may index at run time.
#if defined(__CUDACC__)
#define TABLE static __device__ const
#elif defined(__HIP__)
#define TABLE static __attribute__((device)) const
#else
#define TABLE static const
#endif

DEVICE float float_of_bits(u32 bits) {
    union { u32 bits; float value; } both = {bits};
    return both.value;
}

DEVICE u32 bits_of_float(float value) {
    union { float value; u32 bits; } both = {value};
    return both.bits;
}

// Byte i of the result is the byte of high:low that nibble i of `selectors` numbers. The nibbles are below 8.
DEVICE u32 select_bytes(u32 low, u32 high, u32 selectors) {
#if defined(__CUDACC__)
    u32 out;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(out) : "r"(low), "r"(high), "r"(selectors));
    return out;
#elif defined(__AMDGCN__)
    const u32 pairs = (selectors & 0xff) | (selectors & 0xff00) << 8;
    return __builtin_amdgcn_perm(high, low, (pairs | pairs << 4) & 0x07070707);
#else
    const unsigned long long bytes = (unsigned long long)high << 32 | low;
    u32 out = 0;
    for (int i = 0; i < 4; i++) out |= (u32)(bytes >> (selectors >> 4 * i & 7) * 8 & 255) << 8 * i;
    return out;
#endif
}

#ifndef ON_CPU

// For launches with `overlap`: the earlier kernel lets the later one start, and the later one waits for the
// earlier one to end before it touches anything that the earlier one does. Such memory may not be __restrict__,
// which would let the compiler load it ahead of the wait.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
DEVICE void let_next_start() { asm volatile("griddepcontrol.launch_dependents;"); }
DEVICE void wait_for_previous() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
#else
DEVICE void let_next_start() {}
DEVICE void wait_for_previous() {}
#endif

// Copies to shared memory of up to 16 aligned bytes. They form batches, and a thread can wait until at most
// PENDING of its batches are unfinished.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
DEVICE void start_copy(Words4 *to, const u8 *from, int bytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"((u32)__cvta_generic_to_shared(to)), "l"(from), "r"(bytes) : "memory");
}
DEVICE void end_batch() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int PENDING> DEVICE void await_batches() { asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory"); }
#else
DEVICE void start_copy(Words4 *to, const u8 *from, int bytes) {
    if (bytes == 16) *to = *(const Words4 *)from;
    else for (int i = 0; i < bytes; i++) ((u8 *)to)[i] = from[i];
}
DEVICE void end_batch() {}
template <int PENDING> DEVICE void await_batches() {}
#endif

#endif
#endif
