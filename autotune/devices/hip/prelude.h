// The core of the HIP language, for a clang that has no HIP headers. hipRTC has all this built in.
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))

#define PRELUDE_BOUNDS(threads, waves, ...) \
    __attribute__((amdgpu_flat_work_group_size(1, threads), amdgpu_waves_per_eu(waves)))
#define __launch_bounds__(...) PRELUDE_BOUNDS(__VA_ARGS__, 1, 0)

typedef __SIZE_TYPE__ size_t;

#define PRELUDE_VECTORS(name, type)                                                                        \
    struct alignas(2 * sizeof(type)) name##2 {                                                             \
        type x, y;                                                                                         \
        __device__ name##2 &operator+=(name##2 other) { x += other.x; y += other.y; return *this; }        \
    };                                                                                                     \
    struct alignas(4 * sizeof(type)) name##4 { type x, y, z, w; };                                         \
    __device__ inline name##2 make_##name##2(type x, type y) { return {x, y}; }                            \
    __device__ inline name##4 make_##name##4(type x, type y, type z, type w) { return {x, y, z, w}; }
PRELUDE_VECTORS(int, int)
PRELUDE_VECTORS(uint, unsigned)
PRELUDE_VECTORS(float, float)
PRELUDE_VECTORS(double, double)

// Members that are calls, so that a kernel pays only for those it reads.
#define PRELUDE_AXIS(axis, value)                             \
    __declspec(property(get = get_##axis)) unsigned axis;     \
    __device__ static unsigned get_##axis() { return value; }
#define PRELUDE_INDEX(name, x_value, y_value, z_value)                                                     \
    struct name##_t { PRELUDE_AXIS(x, x_value) PRELUDE_AXIS(y, y_value) PRELUDE_AXIS(z, z_value) };        \
    static constexpr name##_t name{};
#define PRELUDE_BUILTINS(name, builtin) PRELUDE_INDEX(name, builtin##_x(), builtin##_y(), builtin##_z())
// The arguments that the runtime adds begin with the grid's size in blocks.
#define PRELUDE_BLOCKS(axis) ((const unsigned *)__builtin_amdgcn_implicitarg_ptr())[axis]
PRELUDE_BUILTINS(threadIdx, __builtin_amdgcn_workitem_id)
PRELUDE_BUILTINS(blockIdx, __builtin_amdgcn_workgroup_id)
PRELUDE_BUILTINS(blockDim, __builtin_amdgcn_workgroup_size)
PRELUDE_INDEX(gridDim, PRELUDE_BLOCKS(0), PRELUDE_BLOCKS(1), PRELUDE_BLOCKS(2))
constexpr int warpSize = AUTOTUNE_WAVE_SIZE;

__device__ __forceinline__ void __syncthreads() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
