// Operations that some archs have an instruction for. Each has a fallback, so kernels may use them on any arch.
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

DEVICE float uint_as_float(u32 bits) {
    union { u32 bits; float value; } both = {bits};
    return both.value;
}

DEVICE u32 float_as_uint(float value) {
    union { float value; u32 bits; } both = {value};
    return both.bits;
}

// Byte i of the result is byte s of the 64 bits high:low, where s is nibble i of `selectors` and is below 8.
DEVICE u32 byte_perm(u32 low, u32 high, u32 selectors) {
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

// Programmatic dependent launch, for a Launch with `overlap`. The first kernel calls grid_launch_dependents() to let
// the second start early. The second calls grid_dependency_wait() before it touches memory that the first uses.
// Pointers to such memory must not be __restrict__, which would let the compiler load from them before the wait.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
DEVICE void grid_launch_dependents() { asm volatile("griddepcontrol.launch_dependents;"); }
DEVICE void grid_dependency_wait() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
#else
DEVICE void grid_launch_dependents() {}
DEVICE void grid_dependency_wait() {}
#endif

// Asynchronous copies of up to 16 aligned bytes from global to shared memory. cp_async_commit() closes a group of
// copies, and cp_async_wait<N>() waits until at most N of the thread's groups are in flight. Without cp.async, each
// copy is synchronous.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
DEVICE void cp_async(Words4 *to, const u8 *from, int bytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"((u32)__cvta_generic_to_shared(to)), "l"(from), "r"(bytes) : "memory");
}
DEVICE void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int PENDING> DEVICE void cp_async_wait() {
    asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory");
}
#else
DEVICE void cp_async(Words4 *to, const u8 *from, int bytes) {
    if (bytes == 16) *to = *(const Words4 *)from;
    else for (int i = 0; i < bytes; i++) ((u8 *)to)[i] = from[i];
}
DEVICE void cp_async_commit() {}
template <int PENDING> DEVICE void cp_async_wait() {}
#endif

#endif

// The names in earlier releases, which users' kernels may call.
#define float_of_bits uint_as_float
#define bits_of_float float_as_uint
#define select_bytes byte_perm
#define let_next_start grid_launch_dependents
#define wait_for_previous grid_dependency_wait
#define start_copy cp_async
#define end_batch cp_async_commit
#define await_batches cp_async_wait

#endif
