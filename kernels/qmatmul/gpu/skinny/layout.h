// How skinny.cu divides its work and its shared memory. skinny_plan.py computes the same sizes.
//
//   the codebook | the rings' mbarriers | zeros | an mbarrier | the activations | each part's sums | the rings

// With one column, the instruction's last eight rows are the next 256 weights of its first eight, and the next 256
// activations take the place of a second column. Shorter tiles divide m more evenly.
constexpr bool FOLDED = COLUMNS == 1;
constexpr u32 TILE_ROWS = FOLDED ? 8 : 16, SLICE_K = FOLDED ? 512 : 256, X_COLUMNS = FOLDED ? 2 : COLUMNS;
constexpr u32 BYTES_OF_256 = 8 / BLOCK_GROUPS * BLOCK_BYTES, SLICE_BYTES = SLICE_K / 256 * BYTES_OF_256;
constexpr u32 MOST_BARRIERS = 64;
static_assert(MOST_WARPS * STAGES <= MOST_BARRIERS, "each stage of each warp has an mbarrier");
constexpr u32 BARRIERS_AT = CODEBOOK_BYTES, ZEROS_AT = BARRIERS_AT + 8 * MOST_BARRIERS;
constexpr u32 ZEROS_BYTES = 752, SUMS_BARRIER_AT = ZEROS_AT + ZEROS_BYTES, X_AT = SUMS_BARRIER_AT + 16;

DEVICE u8 *shared_pointer(u32 offset) { return (u8 *)shared_memory + offset; }

// Returns a slice's activations. staging.h defines it, since their size depends on the operation.
DEVICE u8 *x_slice(u32 slice);

// A small number by which others below 2,048 are divided, with its reciprocal times 2^16 rounded up.
struct Divisor {
    u32 value, reciprocal;

    DEVICE_MEMBER u32 quotient(u32 dividend) const { return dividend * reciprocal >> 16; }
    DEVICE_MEMBER u32 remainder(u32 dividend) const { return dividend - quotient(dividend) * value; }
};

// The plan's sizes. They come ready-made, since the time before the first load counts in full.
//
// TMA needs a stride that is a multiple of 16 bytes, which GGUF's rows need not have. So the tensor map takes a bundle
// of 2^bundle_log2 rows as one, and a tile has the same row of `tile_rows` consecutive bundles.
struct Sizes {
    u32 m, k, row_bytes, bundle_log2, tile_rows, all_tiles, block_tiles;
    // The first `short_ranks` blocks of a cluster have one slice fewer.
    u32 block_slices, short_ranks;
    u32 stages, sums_at, rings_at;
    Divisor n, split, parts;
};

// A block's part of the product.
struct Share {
    const Sizes &sizes;
    u32 warps, rank, first_tile, tiles, first_slice, slices;

    DEVICE_MEMBER Share(const Sizes &sizes)
        : sizes(sizes), warps(blockDim.x / WAVE), rank(blockIdx.x), first_tile(blockIdx.y * sizes.block_tiles),
          tiles(MIN(sizes.block_tiles, sizes.all_tiles - first_tile)),
          first_slice(rank * sizes.block_slices - MIN(rank, sizes.short_ranks)),
          slices(sizes.block_slices - (rank < sizes.short_ranks)) {}

    DEVICE_MEMBER u32 bundle_log2() const { return BYTES_OF_256 % 16 == 0 && !RAGGED_K ? 0 : sizes.bundle_log2; }
    DEVICE_MEMBER u32 first_bundle(u32 tile) const { return ((first_tile + tile) >> bundle_log2()) * sizes.tile_rows; }
    DEVICE_MEMBER u32 row_in_bundle(u32 tile) const { return (first_tile + tile) & ((1 << bundle_log2()) - 1); }
    DEVICE_MEMBER u32 row(u32 tile, u32 i) const {
        return ((first_bundle(tile) + i) << bundle_log2()) + row_in_bundle(tile);
    }
};

// A place in a warp's work. Part p of a tile has slices p, p + parts, and so on, and is never empty.
struct Cursor {
    u32 tile, part, slice;

    DEVICE_MEMBER Cursor(const Share &share, u32 warp) : tile(0), part(warp) { carry(share); }

    DEVICE_MEMBER void carry(const Share &share) {
        tile += share.sizes.parts.quotient(part);
        slice = part = share.sizes.parts.remainder(part);
    }

    DEVICE_MEMBER void next_part(const Share &share) {
        part += share.warps;
        carry(share);
    }

    // Returns where the slice starts in its bundle.
    DEVICE_MEMBER u32 first_byte(const Share &share) const {
        return share.row_in_bundle(tile) * share.sizes.row_bytes + (share.first_slice + slice) * SLICE_BYTES;
    }
};
