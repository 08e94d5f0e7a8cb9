// Precedes a kernel that was preprocessed for a GPU, so that it compiles for the host. host.py defines
// TWIN_WAVE_SIZE, and TWIN_ROW_BROADCASTS for the archs whose DPP has them.
#include "interface.h"

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// A block's lanes share statics. The section lets the scheduler poison them between blocks.
#define __shared__ static __attribute__((section("twin_lds")))

extern "C" float fmaxf(float, float), fminf(float, float), fabsf(float), exp2f(float), fmaf(float, float, float);

template <class To, class From> To twin_bits(From from) {
    To to = {};
    __builtin_memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}
template <class Value> void twin_assign(Value &to, unsigned long long bits) { to = twin_bits<Value>(bits); }
// A modifier or a mask that the twin does not model stops the kernel.
inline void twin_need(bool modelled) { if (!modelled) __builtin_trap(); }

__attribute__((error("the twin does not model this statement"))) void twin_not_modelled();

inline int twin_dot4(bool a_signed, int a, bool b_signed, int b, int c, bool clamp = false) {
    twin_need(!clamp);
    for (int i = 0; i < 4; i++, a >>= 8, b >>= 8)
        c += (a_signed ? (signed char)a : a & 255) * (b_signed ? (signed char)b : b & 255);
    return c;
}

// `step` is the bits from one selector to the next. Selectors from 8 on give signs and constants.
inline unsigned twin_byte_perm(unsigned low, unsigned high, unsigned selectors, int step) {
    unsigned out = 0;
    for (int i = 0; i < 4; i++) {
        const unsigned selector = selectors >> step * i & ((1 << step) - 1);
        twin_need(selector < 8);
        out |= ((selector < 4 ? low : high) >> selector % 4 * 8 & 255) << 8 * i;
    }
    return out;
}

// On NVIDIA, a selector from 8 on fills the byte with its top bit.
inline unsigned twin_prmt(unsigned low, unsigned high, unsigned selectors) {
    unsigned out = twin_byte_perm(low, high, selectors & 0x7777, 4);
    for (int i = 0; i < 4; i++) {
        if (selectors >> 4 * i & 8) out = out >> 8 * i & 128 ? out | 255u << 8 * i : out & ~(255u << 8 * i);
    }
    return out;
}

template <class A, class B, class C>
C twin_product(const char *name, bool a_signed, A a, bool b_signed, B b, C c, bool clamp = false) {
    twin_need(!clamp);
    const TwinProduct product = {name, &a, &b, &c, sizeof a, sizeof b, sizeof c, a_signed, b_signed};
    twin_matrix(&product);
    return c;
}
template <class A, class B, class C> C twin_product(const char *name, A a, B b, C c, bool opsel = false) {
    return twin_product(name, true, a, true, b, c, opsel);
}
template <class A, class B, class C> C twin_mfma(const char *name, A a, B b, C c, int cbsz, int abid, int blgp) {
    return twin_product(name, true, a, true, b, c, cbsz | abid | blgp);
}

// gfx1250's builtins have modifiers between the operands, and hints for the reuse of registers after them.
template <class A, class B, class C>
C twin_product(const char *name, bool a_signed, A a, bool b_signed, B b, C c, bool, bool) {
    return twin_product(name, a_signed, a, b_signed, b, c);
}
template <class A, class B, class C>
C twin_product(const char *name, bool negate_a, A a, bool negate_b, B b, int c_modifier, C c, bool, bool) {
    return twin_product(name, true, a, true, b, c, negate_a | negate_b | c_modifier);
}

inline int twin_thread() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }

// DPP16, as the ISA manuals define dpp_ctrl. A row is 16 lanes. A lane that has no source reads a NaN, which is
// stricter than the hardware.
inline int twin_dpp(int, int value, int control, int row_mask, int bank_mask, bool) {
    twin_need(row_mask == 0xf && bank_mask == 0xf);
    const int lane = twin_thread() % TWIN_WAVE_SIZE, row = lane & ~15;
    int source;
    if (control <= 0xff) source = (lane & ~3) + (control >> lane % 4 * 2 & 3);         // quad_perm
    else if (control > 0x120 && control <= 0x12f) source = row + (lane - control & 15);  // row_ror
    else if (control == 0x140) source = row + 15 - lane % 16;                            // row_mirror
    else if (control == 0x141) source = (lane & ~7) + 7 - lane % 8;                      // row_half_mirror
    else if (control == 0x142 && TWIN_ROW_BROADCASTS) source = row - 1;                  // row_bcast:15
    else if (control == 0x143 && TWIN_ROW_BROADCASTS) source = lane >= 32 ? 31 : -1;     // row_bcast:31
    else __builtin_trap();
    const int moved = twin_read_lane(value, source < 0 ? lane : source);
    return source < 0 ? -1 : moved;
}

// Each lane reads the other row of its 32 lanes, at the place that its nibble of the selectors gives.
inline unsigned twin_permlanex16(unsigned, unsigned value, unsigned low, unsigned high, bool, bool) {
    const int lane = twin_thread() % TWIN_WAVE_SIZE;
    return twin_read_lane(value, ((lane & ~15) ^ 16) + ((lane & 8 ? high : low) >> lane % 8 * 4 & 15));
}

// AMD. host.py turns the matrix builtins into the calls above.
#define __builtin_amdgcn_workitem_id_x() threadIdx.x
#define __builtin_amdgcn_workgroup_id_x() blockIdx.x
#define __builtin_amdgcn_workgroup_id_y() blockIdx.y
#define __builtin_amdgcn_workgroup_id_z() blockIdx.z
#define __builtin_amdgcn_ds_bpermute twin_permute
#define __builtin_amdgcn_update_dpp twin_dpp
#define __builtin_amdgcn_permlanex16 twin_permlanex16
#define __builtin_amdgcn_alignbit(high, low, bits) (unsigned)(((unsigned long long)(high) << 32 | (low)) >> (bits) % 32)
#define __builtin_amdgcn_readlane twin_read_lane
#define __builtin_amdgcn_readfirstlane(value) twin_read_lane(value, 0)
#define __builtin_amdgcn_permlane64(value) twin_read_lane(value, threadIdx.x ^ 32)
#define __builtin_amdgcn_ballot_w32 (unsigned)twin_ballot
#define __builtin_amdgcn_ballot_w64 twin_ballot
#define __builtin_amdgcn_wave_barrier() (void)twin_ballot(true)
#define __builtin_amdgcn_fence(...) (void)0
#define __builtin_amdgcn_sched_barrier(mask) (void)0
#define __builtin_amdgcn_exp2f exp2f
#define __builtin_amdgcn_rcpf(value) (1 / (float)(value))
#define __builtin_amdgcn_perm(high, low, selectors) twin_byte_perm(low, high, selectors, 8)
#define __builtin_amdgcn_sdot4(a, b, c, clamp) twin_dot4(true, a, true, b, c, clamp)
#define __builtin_amdgcn_sudot4 twin_dot4
template <class Pair> float __builtin_amdgcn_fdot2(Pair a, Pair b, float c, bool clamp) {
    twin_need(!clamp);
    return (float)a[0] * (float)b[0] + (float)a[1] * (float)b[1] + c;
}

// NVIDIA. ptx.py turns inline PTX into C++.
#define __cvta_generic_to_shared twin_shared_address
#define __dp4a(a, b, c) twin_dot4(true, a, true, b, c)
#define __byte_perm(low, high, selectors) twin_byte_perm(low, high, selectors, 4)
#define __float2int_rn (int)__builtin_rintf
#define __fdividef(a, b) ((a) / (b))
#define __funnelshift_r(low, high, bits) __builtin_amdgcn_alignbit(high, low, bits)
#define __popc __builtin_popcount
#define __ldg(pointer) (*(pointer))
inline int twin_lane() { return twin_thread() % 32; }
inline unsigned __ballot_sync(unsigned mask, bool vote) { return twin_need(mask == ~0u), twin_ballot(vote); }
inline bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote); }
inline void __syncwarp(unsigned mask = ~0u) { __ballot_sync(mask, true); }
template <class Value> Value __shfl_sync(unsigned mask, Value value, int lane) {
    twin_need(mask == ~0u && sizeof value == 4);
    return twin_bits<Value>(twin_permute(4 * lane, twin_bits<int>(value)));
}
template <class Value> Value __shfl_xor_sync(unsigned mask, Value value, int lanes) {
    return __shfl_sync(mask, value, twin_lane() ^ lanes);
}
inline unsigned __reduce_max_sync(unsigned mask, unsigned value) {
    for (int lanes = 1; lanes < 32; lanes *= 2)
        value = __builtin_elementwise_max(value, __shfl_xor_sync(mask, value, lanes));
    return value;
}
#include "bulk.h"
using TwinHalves = _Float16 __attribute__((ext_vector_type(2)));
// Converts two e4m3 values to f16. Only the bytes below 16 are modelled, whose values are 2^-9 apart.
inline unsigned twin_nibbles(unsigned bytes) {
    const unsigned low = bytes & 255, high = bytes >> 8 & 255;
    twin_need(low < 16 && high < 16);
    return twin_bits<unsigned>(TwinHalves{(_Float16)(low / 512.f), (_Float16)(high / 512.f)});
}
template <int count> struct TwinWords { unsigned word[count]; };

extern "C" __attribute__((weak, visibility("hidden"))) char __start_twin_lds[], __stop_twin_lds[];

template <auto kernel, class... Arguments> TwinEntry twin_describe(void (*)(Arguments...)) {
    auto call = [](void **values) {
        int next = 0;
        // Braces evaluate from left to right.
        struct InOrder { InOrder(Arguments... each) { kernel(each...); } };
        InOrder{*(Arguments *)values[next++]...};
    };
    return {call, __start_twin_lds, __stop_twin_lds, sizeof...(Arguments), {sizeof(Arguments)...}};
}
#define TWIN_ENTRY(name) extern "C" void twin_entry(TwinEntry *out) { *out = twin_describe<name>(name); }
