// The shared memory of product.cu, and how a tile's rows lie in it. wgmma/layout.py computes the same sizes.
//
//   the codebook | the ring of activations | the ring of weights | the columns' scales | the mbarriers
//
// At the end, the tile's sums take the place of the rings.

constexpr int STEP = 256, STEP_BYTES = 8 / BLOCK_GROUPS * BLOCK_BYTES;
constexpr int CONSUMERS = TILE_M / 64 * 128, THREADS = CONSUMERS + 128;

constexpr u32 X_CHUNK_BYTES = TILE_N * 128, X_STAGE_BYTES = X_STAGE_K / 64 * X_CHUNK_BYTES;
constexpr u32 W_LOADED_BYTES = TILE_M * W_PITCH, W_STAGE_BYTES = W_LOADED_BYTES + W_PADDING;
constexpr u32 X_RING = CODEBOOK_BYTES, W_RING = X_RING + X_STAGES * X_STAGE_BYTES;
// The padding spreads the columns of a fragment over the banks.
constexpr u32 SUMS_PITCH = TILE_M + 4;
constexpr u32 COLUMN_SCALES = MAX(W_RING + W_STAGES * W_STAGE_BYTES, TILE_N * SUMS_PITCH * 4);
constexpr u32 MBARRIERS = COLUMN_SCALES + TILE_N * 4;
static_assert(MBARRIERS + 16 * (X_STAGES + W_STAGES) == SHARED_BYTES, "the plan has another layout");

// mbarrier_wait() with two exits from its loop. With one, ptxas 13.0 keeps this kernel to the registers that it was
// launched with, whatever setmaxnreg gives it, and so spills.
DEVICE void wait_for_phase(u32 mbarrier, u32 parity) {
    asm volatile("{ .reg .pred p; .reg .u64 start, now;\n"
                 "mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n"
                 "@p bra DONE;\n"
                 "mov.u64 start, %%globaltimer;\n"
                 "AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n"
                 "@p bra DONE;\n"
                 "mov.u64 now, %%globaltimer;\n"
                 "sub.u64 now, now, start;\n"
                 "setp.lt.u64 p, now, 4000000000;\n"  // nanoseconds
                 "@p bra AGAIN;\n"
                 "trap;\n"
                 "DONE: }" :: "r"(mbarrier), "r"(parity) : "memory");
}

// A position in a ring of stages. Each stage has one mbarrier that says that it is full, and one that it is empty.
template <int STAGES> struct Ring {
    u32 mbarriers, stage = 0, parity = 0;

    DEVICE_MEMBER u32 full() const { return mbarriers + 16 * stage; }
    DEVICE_MEMBER u32 empty() const { return full() + 8; }
    DEVICE_MEMBER void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }
};

typedef Ring<W_STAGES> WeightRing;
typedef Ring<X_STAGES> ActivationRing;

// A block's part of the product.
struct Share { int first_row, first_column, first_step, end_step; };

// TMA needs a stride and a start that are multiples of 16 bytes, which GGUF's rows need not have. So the tensor maps
// take each 2^bundle_log2 rows as one, and a stage is loaded as that many boxes. Box j has row j of each bundle, from
// the multiple of 16 before the step's first byte.
struct Boxes {
    u32 row_bytes;
    int bundle_log2;

    DEVICE_MEMBER int count() const { return 1 << bundle_log2; }
    DEVICE_MEMBER int rows() const { return TILE_M >> bundle_log2; }
    DEVICE_MEMBER u32 first_byte(int box, int step) const { return box * row_bytes + (u32)step * STEP_BYTES; }
    // A slot is a row of a stage, and of the wgmmas.
    DEVICE_MEMBER int box_of(int slot) const { return (slot << bundle_log2) / TILE_M; }
    DEVICE_MEMBER int row_of(int slot) const { return (slot << bundle_log2) % TILE_M + box_of(slot); }
};
