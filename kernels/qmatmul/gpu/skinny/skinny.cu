// The whole product for up to COLUMNS columns in one launch, with the weights as the wide operand of mma.sync.
//
// Tile:  a block takes several tiles of up to 16 rows, and the blocks of a cluster share out k in slices of 256. A
//        tile's slices are dealt into parts, and a warp takes one part at a time.
// Lanes: with g = lane / 4 and t = lane % 4, a lane decodes groups 2 t and 2 t + 1 of rows g and g + 8 of a slice.
// Archs: sm_90.
//
// Each warp streams its own weights through its own ring (ring.h), and the block keeps all its activations in shared
// memory (staging.h), so the main loop has no barrier. It multiplies in int8 or in f16.
//
// The kernel may start while the one before it in the stream still runs. Until that one has ended, it only prefetches
// into L2, which is correct whatever the other kernel writes.
#define BLOCKS_IN_SHARED_MEMORY
#define ALLOW_Q_INTERLEAVE
#if INT8
#define ALLOW_Q_FACTOR
#define ALLOW_Q_DIFFERENCE
#endif
#include "arch/hopper.h"
#include "arch/tensor_map.h"
#include "../../types/weights.h"
#include "../../element.h"
#include "layout.h"
#include "ring.h"
#include "activations.h"
#if INT8
#include "multiply_int8.h"
#else
#include "multiply_f16.h"
#endif
#include "staging.h"
#include "reduce.h"

DEVICE void start_codebook_copy() {
#if CODEBOOK_BYTES
    static_assert(sizeof(CODEBOOK) == CODEBOOK_BYTES, "the plan reserves the codebook's memory");
    for (u32 at = 4 * threadIdx.x; at < CODEBOOK_BYTES; at += 4 * blockDim.x) {
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4;"
                     :: "r"(shared_address(shared_memory) + at), "l"((const u8 *)CODEBOOK + at) : "memory");
    }
#endif
}

// Groups past the end of k hold another row's bytes, whose scales may be NaN.
DEVICE void clear_beyond(LaneWeights &weights, const Share &share, u32 slice, u32 lane) {
    UNROLL for (int i = RAGGED_K ? 0 : 2; i < 4; i++) {
        Group &group = weights.group[i % 2][i / 2];
        const u32 within = FOLDED * (i / 2) * 256 + (RAGGED_K ? lane % 4 * 64 + i % 2 * 32 : 0);
        const u32 slices_inside = (share.sizes.k + SLICE_K - 1 - within) / SLICE_K - share.first_slice;
        if (slice >= slices_inside) group.scale = group.extra = 0;
    }
}

// x is not __restrict__, so that its loads stay behind grid_dependency_wait().
extern "C" __global__ void __launch_bounds__(MOST_WARPS * WAVE, 1)
skinny(const __grid_constant__ TensorMap w, const u8 *x, Element *y, const __grid_constant__ Sizes sizes) {
    if (threadIdx.x == 0) tma_prefetch_map(w);
    const u32 warp = warp_uniform(threadIdx.x / WAVE), lane = threadIdx.x % WAVE;
    const Share share(sizes);
    Ring ring(w, share, warp);
    prefetch_activations(x, sizes);
    ring.prefetch();
    ring.init();
    if (sizes.split.value > 1) expect_sums(share);
    start_codebook_copy();
    prepare_operation();
    const Staging staging(x, share, warp);

    grid_dependency_wait();
    // Data reach a multiprocessor in about the order in which it asked for them, and the activations are needed first.
    staging.run([&] {
        ring.start();
        grid_launch_dependents();
    });
    if (CODEBOOK_BYTES) cp_async_commit(), cp_async_wait<0>();
    barrier();
    if (sizes.split.value > 1) cluster_wait();

    _Pragma("unroll 1") for (Cursor at(share, warp); at.tile < share.tiles; at.next_part(share)) {
        Sums sums = {};
        _Pragma("unroll 1") for (; at.slice < share.slices; at.slice += sizes.parts.value) {
            LaneWeights weights = ring.decode_slice(at, lane);
            if (RAGGED_K || FOLDED) clear_beyond(weights, share, at.slice, lane);
            multiply(sums, weights, at.slice, lane);
            ring.release();
        }
        hand_in(sums, share, at, lane);
    }
    reduce(y, share);
}
