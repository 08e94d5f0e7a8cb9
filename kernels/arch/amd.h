// The primitives of portability.h on AMD, from GCN5 on.
#define DEVICE static __device__ __forceinline__
#define DEVICE_MEMBER __device__ __forceinline__
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define SHARED __shared__
#define UNROLL _Pragma("unroll")
// The compiler fixes the wave size for a whole translation unit.
#define WAVE AUTOTUNE_WAVE_SIZE

DEVICE int thread_x() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE int block_x() { return __builtin_amdgcn_workgroup_id_x(); }
DEVICE int block_y() { return __builtin_amdgcn_workgroup_id_y(); }
DEVICE int grid_x() { return gridDim.x; }
DEVICE void barrier() { __syncthreads(); }
// `mask` must be below 32, because RDNA1 to RDNA3 permute each half of a wave of 64 separately.
DEVICE float wave_xor(float value, int mask) {
    const int from = thread_x() % WAVE ^ mask;
    return __builtin_bit_cast(float, __builtin_amdgcn_ds_bpermute(4 * from, __builtin_bit_cast(int, value)));
}
DEVICE float read_lane(float value, int lane) {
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
