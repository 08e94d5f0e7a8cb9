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
    // The next slice to copy.
    Cursor ahead;
    u32 first_stage, barriers, stage = 0, parity = 0;

    // The mask tells the compiler of the rings' alignment, so that it joins a decoder's loads where it can.
    DEVICE_MEMBER Ring(const TensorMap &map, const Share &share, u32 warp)
        : map(map), share(share), ahead(share, warp),
          first_stage((share.sizes.rings_at & ~127) + warp * share.sizes.stages * STAGE_BYTES),
          barriers(shared_address(shared_memory) + BARRIERS_AT + 8 * MOST_STAGES * warp) {}

    DEVICE_MEMBER void init() const {
        if (elect_one()) {
            UNROLL for (int i = 0; i < MOST_STAGES; i++) mbarrier_init(barriers + 8 * i, 1);
            fence_mbarrier_init();
        }
        __syncwarp();
    }

    // The map's elements are words.
    DEVICE_MEMBER u32 first_word(const Cursor &at) const { return at.first_byte(share) / 16 * 4; }

    // One slice for each warp keeps the memory busy until the first copies. More would delay the activations.
    DEVICE_MEMBER void prefetch() const {
        if (ahead.tile < share.tiles && elect_one())
            tma_prefetch(map, first_word(ahead), share.first_bundle(ahead.tile));
    }

    DEVICE_MEMBER void fill(u32 into) {
        if (ahead.tile >= share.tiles) return;
        if (elect_one()) {
            mbarrier_arrive_expect_tx(barriers + 8 * into, share.sizes.tile_rows * PITCH);
            tma_load(shared_address(shared_memory) + first_stage + into * STAGE_BYTES, barriers + 8 * into, map,
                     first_word(ahead), share.first_bundle(ahead.tile));
        }
        ahead.next_slice(share);
    }

    DEVICE_MEMBER void start() {
        _Pragma("unroll 1") for (u32 into = 0; into < share.sizes.stages; into++) fill(into);
    }

    // Waits for the oldest stage, which holds the slice `at`. Rows beyond the tile's decode to anything, and affect
    // only their own sums.
    DEVICE_MEMBER LaneWeights decode_slice(const Cursor &at, u32 lane) const {
        constexpr u32 LANE_BYTES = BLOCK_GROUPS == 8 ? 0 : BYTES_OF_256 / 4;
        constexpr u32 STARTS = LANE_BYTES | ALIGNMENT | 4, WORD_ALIGNMENT = STARTS & -STARTS;
        // The masks tell the compiler which low bits are zero.
        const u32 lane_start = (at.first_byte(share) & (16 - ALIGNMENT)) + lane % 4 * LANE_BYTES;
        mbarrier_wait(barriers + 8 * stage, parity);
        // The last blocks to finish have the memory to themselves, and need more loads in flight to use it. Earlier,
        // a prefetch would only hold the warp up in TMA's queue.
        if (PREFETCH_TAIL && ahead.is_in_tail(share)) prefetch();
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

    // Gives the oldest stage to the next slice.
    DEVICE_MEMBER void refill() {
        __syncwarp();
        fill(stage);
        if (++stage == share.sizes.stages) stage = 0, parity ^= 1;
    }
};
