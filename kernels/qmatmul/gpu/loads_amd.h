// The loads that AMD's kernels issue ahead of their use. See raw_group.h.
// Results go to reference arguments, because LLVM may copy a returned struct through scratch memory.
#include "../types/weights.h"

// It is not force-inlined, so that LLVM first optimises it alone and makes every index into `raw` a constant. The
// caller's RawGroup then becomes separate registers before the vectoriser can tie them together.
template <BlockPointer::Mode MODE>
static __device__ inline Group run_decoder(const u8 *block, u32 group, RawGroup &raw) {
    int next = 0;
    return decode({block, MODE, &raw, &next}, group % BLOCK_GROUPS);
}

// Issues the loads of one group of a row's weights, and waits for none of them.
DEVICE void load_raw(RawGroup &raw, const u8 *row, u32 group) {
    run_decoder<BlockPointer::RECORD>(row + group / BLOCK_GROUPS * BLOCK_BYTES, group, raw);
}

// Decodes the same group of COUNT rows. The codebook loads of all the rows are issued together.
template <int COUNT> DEVICE void decode_raw(Group (&weights)[COUNT], RawGroup (&raw)[COUNT], u32 group) {
    UNROLL for (int i = 0; i < COUNT; i++) run_decoder<BlockPointer::LOOK_UP>(nullptr, group, raw[i]);
    __builtin_amdgcn_sched_barrier(0);
    UNROLL for (int i = 0; i < COUNT; i++) weights[i] = run_decoder<BlockPointer::REPLAY>(nullptr, group, raw[i]);
}

// Loads one group of a column's quantised activations. The column starts at group `first`.
DEVICE void load_activations(Group &x, const u8 *q, const Floats2 *scales, i64 first, u32 group) {
    const Floats2 scale = *(const Floats2 *)((const u8 *)(scales + first) + 8 * group);
    x.scale = scale.x, x.extra = scale.y;
    load_aligned_words(x.q, q + 32 * first + 32 * group, 8);
}
