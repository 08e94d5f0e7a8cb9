// Precedes a kernel that was preprocessed for an AMD arch, so that it compiles for the host.
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
// A block's lanes share statics. The section lets the scheduler poison them between blocks.
#define __shared__ static __attribute__((section("twin_lds")))

struct Index { unsigned x, y, z; };
extern "C" {
extern Index threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
int twin_permute(int address, int value);
int twin_read_lane(int value, int lane);
unsigned twin_select_bytes(unsigned high, unsigned low, unsigned selectors);
int twin_dot4(bool a_signed, int a, bool b_signed, int b, int c);
void twin_matrix(const char *builtin, const void *a, const void *b, void *c, bool a_signed, bool b_signed);
}

#define __builtin_amdgcn_workitem_id_x() threadIdx.x
#define __builtin_amdgcn_workgroup_id_x() blockIdx.x
#define __builtin_amdgcn_workgroup_id_y() blockIdx.y
#define __builtin_amdgcn_ds_bpermute twin_permute
#define __builtin_amdgcn_perm twin_select_bytes
#define __builtin_amdgcn_readlane twin_read_lane

// Modifiers that the twin does not model must be off.
#define TWIN_OFF(modifiers) ({ static_assert(!(modifiers), "not modelled"); })
#define __builtin_amdgcn_sdot4(a, b, c, clamp) (TWIN_OFF(clamp), twin_dot4(true, a, true, b, c))
#define __builtin_amdgcn_sudot4(a_signed, a, b_signed, b, c, clamp) \
    (TWIN_OFF(clamp), twin_dot4(a_signed, a, b_signed, b, c))

template <int words> using TwinWords = int __attribute__((ext_vector_type(words)));
template <class Operand, int sums>
TwinWords<sums> twin_product(const char *builtin, bool a_signed, Operand a, bool b_signed, Operand b,
                             TwinWords<sums> c) {
    twin_matrix(builtin, &a, &b, &c, a_signed, b_signed);
    return c;
}
#define TWIN_MFMA(name, Operand, a, b, c, cbsz, abid, blgp) \
    (TWIN_OFF(cbsz | abid | blgp), twin_product<Operand, 4>("mfma_i32_16x16x" #name, true, a, true, b, c))
#define TWIN_WMMA(name, Operand, sums, a_signed, a, b_signed, b, c, clamp) \
    (TWIN_OFF(clamp), twin_product<Operand, sums>("wmma_i32_16x16x16_iu8_" #name, a_signed, a, b_signed, b, c))
#define __builtin_amdgcn_mfma_i32_16x16x16i8(...) TWIN_MFMA(16i8, int, __VA_ARGS__)
#define __builtin_amdgcn_mfma_i32_16x16x32_i8(...) TWIN_MFMA(32_i8, long, __VA_ARGS__)
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(...) TWIN_WMMA(w32, TwinWords<4>, 8, __VA_ARGS__)
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w64(...) TWIN_WMMA(w64, TwinWords<4>, 4, __VA_ARGS__)
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(...) TWIN_WMMA(w32_gfx12, TwinWords<2>, 8, __VA_ARGS__)
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w64_gfx12(...) TWIN_WMMA(w64_gfx12, int, 4, __VA_ARGS__)

// What the scheduler needs to know of a kernel.
struct TwinEntry {
    void (*call)(void **arguments);
    char *lds, *lds_end;
    int argument_count, argument_bytes[32];
};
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
