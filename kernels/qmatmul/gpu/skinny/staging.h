// Brings a block's activations into shared memory, in the operation's form.
//
// A task is one slice of one column, and takes one warp. A barrier must follow.
DEVICE u8 *x_slice(u32 slice) { return shared_pointer(X_AT + slice * X_SLICE_BYTES); }

// Other weights may have pushed x out of L2, and its loads would then queue behind our own. The blocks share it out.
DEVICE void prefetch_activations(const u8 *x, const Sizes &sizes) {
    constexpr u32 CHUNK = 1024;
    const u32 bytes = sizes.n.value * sizes.k * X_BYTES, step = CHUNK * gridDim.x * gridDim.y;
    if (threadIdx.x != 0) return;
    _Pragma("unroll 1") for (u32 at = CHUNK * (blockIdx.y * gridDim.x + blockIdx.x); at < bytes; at += step)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" :: "l"(x + at), "r"(MIN(CHUNK, bytes - at)) : "memory");
}

struct Staging {
    // The tasks that a warp has in flight. The costs in skinny_plan.py assume the same numbers.
    static constexpr int BATCH = COLUMNS == 1 ? 4 : 8;
    const u8 *x;
    const Sizes &sizes;
    u32 lane_k, tasks, warps, warp;

    DEVICE_MEMBER Staging(const u8 *x, const Share &share, u32 warp)
        : x(x), sizes(share.sizes), lane_k(share.first_slice * SLICE_K + threadIdx.x % WAVE * 8),
          tasks(share.slices * (X_COLUMNS <= 2 ? X_COLUMNS : sizes.n.value)), warps(share.warps), warp(warp) {}

    DEVICE_MEMBER u32 slice(u32 task) const { return X_COLUMNS <= 2 ? task / X_COLUMNS : sizes.n.quotient(task); }
    DEVICE_MEMBER u32 column(u32 task) const { return X_COLUMNS <= 2 ? task % X_COLUMNS : sizes.n.remainder(task); }
    DEVICE_MEMBER u32 k_of(u32 task) const { return lane_k + 256 * (FOLDED ? task : slice(task)); }
    DEVICE_MEMBER bool inside(u32 task) const { return !(RAGGED_K || FOLDED) || k_of(task) < sizes.k; }
    DEVICE_MEMBER u32 index(u32 task) const { return (FOLDED ? 0 : column(task)) * sizes.k + k_of(task); }

    // Calls `after_loads` as soon as the warp has asked for all its activations.
    template <class Then> DEVICE_MEMBER void run(Then after_loads) const {
        const u32 lane = threadIdx.x % WAVE;
        _Pragma("unroll 1") for (u32 first = warp;; first += BATCH * warps) {
            // With no branch between them, the tasks of a pair hide each other's latency.
            RawActivations raw[BATCH];
            UNROLL for (int i = 0; i < BATCH; i++) {
                const u32 task = first + i * warps;
                if (i % 2 == 0 && task >= tasks) break;
                raw[i] = {};
                if (task < tasks && inside(task)) raw[i] = load_activations(x, index(task), X_INTERLEAVE);
            }
            const bool last = first + BATCH * warps >= tasks;
            if (last) after_loads();
            UNROLL for (int i = 0; i < BATCH; i++) {
                const u32 task = first + i * warps;
                if (i % 2 == 0 && task >= tasks) break;
                store_activations(x_slice(slice(task)), column(task), raw[i], lane, task < tasks);
            }
            if (last) return;
        }
    }
};
