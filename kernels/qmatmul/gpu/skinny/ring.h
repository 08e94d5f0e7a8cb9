// One warp's ring of slices of weights in shared memory, still in GGUF's layout.
//
// A stage is one box of the tensor map: a tile's rows, each from the multiple of 16 bytes before the slice's start.

// Every slice starts at a multiple of ALIGNMENT. RAGGED_K says that k is not a multiple of 256.
constexpr u32 ALIGNMENT_STEP = RAGGED_K ? BLOCK_BYTES : BYTES_OF_256;
constexpr u32 ALIGNMENT = MIN(16, ALIGNMENT_STEP & -ALIGNMENT_STEP);
// An odd number of 16 bytes spreads eight rows over all the banks.
constexpr u32 PITCH = (CEIL_DIV(SLICE_BYTES + 16 - ALIGNMENT, 16) | 1) * 16, STAGE_BYTES = TILE_ROWS * PITCH;

// A lane's part of a slice, by group and then by row.
struct LaneWeights { Group group[2][2]; };

struct Ring {
    const TensorMap &map;
    const Share &share;
    // The next slice to copy, and its place in the tensor map.
    Cursor ahead;
    u32 ahead_byte, ahead_bundle;
    u32 first_stage, barriers, slices_done = 0;

    // The mask tells the compiler of the rings' alignment, so that it joins a decoder's loads where it can.
    DEVICE_MEMBER Ring(const TensorMap &map, const Share &share, u32 warp)
        : map(map), share(share), ahead(share, warp),
          first_stage((share.sizes.rings_at & ~127) + warp * share.sizes.stages * STAGE_BYTES),
          barriers(shared_address(shared_memory) + BARRIERS_AT + 8 * STAGES * warp) { locate(); }

    DEVICE_MEMBER void init() const {
        if (elect_one()) {
            UNROLL for (int i = 0; i < STAGES; i++) mbarrier_init(barriers + 8 * i, 1);
            fence_mbarrier_init();
        }
        __syncwarp();
    }

    // Computes the place in the tensor map of the next slice to copy.
    DEVICE_MEMBER void locate() { ahead_byte = ahead.first_byte(share), ahead_bundle = share.first_bundle(ahead.tile); }

    // The map's elements are words.
    DEVICE_MEMBER u32 ahead_word() const { return ALIGNMENT == 16 ? ahead_byte / 4 : ahead_byte / 16 * 4; }

    // One slice for each warp keeps the memory busy until the first copies. More would delay the activations.
    DEVICE_MEMBER void prefetch() const {
        if (ahead.tile < share.tiles && elect_one()) tma_prefetch(map, ahead_word(), ahead_bundle);
    }

    DEVICE_MEMBER void fill(u32 stage) {
        if (ahead.tile >= share.tiles) return;
        if (elect_one()) {
            mbarrier_arrive_expect_tx(barriers + 8 * stage, share.sizes.tile_rows * PITCH);
            tma_load(shared_address(shared_memory) + first_stage + stage * STAGE_BYTES, barriers + 8 * stage, map,
                     ahead_word(), ahead_bundle);
        }
        ahead_byte += share.sizes.parts.value * SLICE_BYTES;
        if ((ahead.slice += share.sizes.parts.value) >= share.slices) ahead.next_part(share), locate();
    }

    DEVICE_MEMBER void start() {
        _Pragma("unroll 1") for (u32 stage = 0; stage < share.sizes.stages; stage++) fill(stage);
    }

    // Returns whether the next slice to copy is among the last two of one of the warp's last two parts.
    DEVICE_MEMBER bool is_in_tail() const {
        const Divisor parts = share.sizes.parts;
        const int tile = share.tiles - parts.quotient(2 * share.warps), slice = share.slices - 2 * parts.value;
        return (int)ahead.tile >= tile && (int)ahead.slice >= slice;
    }

    // Waits for the oldest stage, which holds the slice `at`. Rows beyond the tile's decode to anything, and affect
    // only their own sums.
    DEVICE_MEMBER LaneWeights decode_slice(const Cursor &at, u32 lane) {
        constexpr u32 LANE_BYTES = BLOCK_GROUPS == 8 ? 0 : BYTES_OF_256 / 4;
        constexpr u32 STARTS = LANE_BYTES | ALIGNMENT | 4, WORD_ALIGNMENT = STARTS & -STARTS;
        // The masks tell the compiler which low bits are zero.
        const u32 lane_start = (at.first_byte(share) & (16 - ALIGNMENT)) + lane % 4 * LANE_BYTES;
        const u32 stage = slices_done % STAGES;
        mbarrier_wait(barriers + 8 * stage, slices_done / STAGES % 2);
        // Refilling the previous stage only now keeps one copy fewer in flight. The multiprocessors then get more equal
        // shares of the memory bandwidth, and finish closer together.
        if (LATE_REFILL && slices_done) fill((slices_done - 1) % STAGES);
        // The last blocks to finish have the memory to themselves, and need more loads in flight to use it. Earlier,
        // a prefetch would only hold the warp up in TMA's queue.
        if (PREFETCH_TAIL && is_in_tail()) prefetch();
        LaneWeights weights;
        UNROLL for (int half = 0; half < 2; half++) {
            const u32 start = lane_start + half * (FOLDED ? BYTES_OF_256 : 8 * PITCH);
            const u32 skew = start & (4 - WORD_ALIGNMENT);
            const SharedBlock blocks = {first_stage + stage * STAGE_BYTES + lane / 4 * PITCH + start - skew, skew, 0};
            UNROLL for (int j = 0; j < 2; j++) {
                // With `|` in place of `+`, the compiler sees which loads the two groups share.
                const int group = BLOCK_GROUPS == 8 ? lane % 4 * 2 | j : j % BLOCK_GROUPS;
                weights.group[j][half] = decode(blocks + j / BLOCK_GROUPS * BLOCK_BYTES, group);
            }
        }
        return weights;
    }

    // Frees the oldest stage for another slice.
    DEVICE_MEMBER void release() {
        __syncwarp();
        if (!LATE_REFILL) fill(slices_done % STAGES);
        slices_done++;
    }
};
