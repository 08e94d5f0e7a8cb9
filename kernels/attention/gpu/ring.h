// Brings each step's keys and then its values into shared memory, while the block works on the tile before.
// A block calls keys(step) and values(step) in turn. Each has a barrier, and ends the use of the previous tile.
//
// From sm_80 on, asynchronous copies run 2 * STAGES - 1 tiles ahead. Elsewhere one tile waits in registers.
#ifndef RING_H
#define RING_H
#include "block.h"

constexpr int TILE_CHUNKS = TILE_KEYS * CHUNKS, PIECES = TILE_CHUNKS / THREADS, PIECE_ROWS = THREADS / CHUNKS;
static_assert(TILE_CHUNKS % THREADS == 0 && THREADS % CHUNKS == 0, "the threads must divide the tile");

struct Stage { Words4 keys[TILE_CHUNKS], values[TILE_CHUNKS]; };

// Piece i of a thread is chunk thread() + i * THREADS of a tile.
DEVICE u32 piece_place(int i) {
    return swizzled(thread() / CHUNKS + i * PIECE_ROWS % 8, thread() % CHUNKS) + i * PIECE_ROWS / 8 * 8 * CHUNKS;
}
// The last key stands for those past the end, which the mask hides.
DEVICE u32 piece_source(const Block &block, int step, int i) {
    return MIN(step * TILE_CHUNKS + thread() + i * THREADS, (block.keys - 1) * CHUNKS + thread() % CHUNKS);
}

// Call it before the ring is made. The queries are there after the first keys().
DEVICE void copy_queries(const Block &block, Words4 *tile) {
    UNROLL for (int i = 0; i < CEIL_DIV(TILE_ROWS, PIECE_ROWS); i++) {
        const u32 row = thread() / CHUNKS + i * PIECE_ROWS;
        if (TILE_ROWS % PIECE_ROWS && row >= TILE_ROWS) break;
        start_copy(tile + piece_place(i), (const u8 *)(block.query(row) + thread() % CHUNKS), 16);
    }
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800

struct Ring {
    const Block &block;
    Stage *stages;

    METHOD Ring(const Block &block, Stage *stages) : block(block), stages(stages) {
        UNROLL for (int i = 0; i < STAGES; i++) {
            const int step = block.first_step + i;
            start(stage(step).keys, block.k, step);
            if (i < STAGES - 1) start(stage(step).values, block.v, step);
        }
    }

    METHOD const Words4 *keys(int step) {
        await_batches<2 * STAGES - 2>();
        barrier();
        start(stage(step + STAGES - 1).values, block.v, step + STAGES - 1);
        return stage(step).keys;
    }

    METHOD const Words4 *values(int step) {
        await_batches<2 * STAGES - 2>();
        barrier();
        start(stage(step).keys, block.k, step + STAGES);
        return stage(step).values;
    }

    // A block without steps may still have its queries on the way.
    METHOD void drain() { await_batches<0>(); }

    METHOD Stage &stage(u32 step) { return stages[step % STAGES]; }

    METHOD void start(Words4 *tile, const Words4 *source, int step) {
        if (step < block.end_step) {
            if ((step + 1) * TILE_KEYS <= block.keys) {
                const Words4 *first = source + (step * TILE_CHUNKS + thread());
                UNROLL for (int i = 0; i < PIECES; i++) {
                    start_copy(tile + piece_place(i), (const u8 *)(first + i * THREADS), 16);
                }
            } else {
                _Pragma("unroll 1") for (int i = 0; i < PIECES; i++) {
                    start_copy(tile + piece_place(i), (const u8 *)(source + piece_source(block, step, i)), 16);
                }
            }
        }
        end_batch();
    }
};

#else

static_assert(STAGES == 1, "more stages need asynchronous copies");

struct Ring {
    const Block &block;
    Stage *stage;
    // In words: hipRTC leaves an array of whole chunks in scratch memory.
    u32 waiting[PIECES][4];

    METHOD Ring(const Block &block, Stage *stage) : block(block), stage(stage) { fetch(block.k, block.first_step); }

    METHOD const Words4 *keys(int step) {
        land(stage->keys);
        fetch(block.v, step);
        return stage->keys;
    }

    METHOD const Words4 *values(int step) {
        land(stage->values);
        if (step + 1 < block.end_step) fetch(block.k, step + 1);
        return stage->values;
    }

    METHOD void drain() {}

    METHOD void fetch(const Words4 *source, int step) {
        UNROLL for (int i = 0; i < PIECES; i++) {
            load_aligned_words(waiting[i], (const u8 *)(source + piece_source(block, step, i)), 4);
        }
    }

    METHOD void land(Words4 *tile) {
        UNROLL for (int i = 0; i < PIECES; i++) {
            tile[piece_place(i)] = {{waiting[i][0], waiting[i][1], waiting[i][2], waiting[i][3]}};
        }
        barrier();
    }
};

#endif

// Hiding how a lane's offset was made keeps LLVM from folding the rest of each address into a register of its own.
template <class Value> DEVICE Value at_lane_offset(const Words4 *tile, u32 bytes) {
#if defined(__AMDGCN__)
    asm("" : "+v"(bytes));
    __builtin_assume(bytes < 1 << 18);
#endif
    return *(const Value *)((const u8 *)tile + bytes);
}

// Values are stored by key, and a product wants two keys in a word. This gives such a word for each of the four
// columns from 64 * span + 4 * (thread() % 16) on. `key` is even.
DEVICE void load_value_pairs(const Words4 *tile, u32 key, int span, u32 (&pairs)[4]) {
    struct alignas(8) Words2 { u32 word[2]; } rows[2];
    UNROLL for (int i = 0; i < 2; i++) {
        const u32 bytes = 16 * swizzled(key % 8 + i, thread() % 16 / 2) + thread() % 2 * 8;
        rows[i] = at_lane_offset<Words2>(tile + key / 8 * 8 * CHUNKS + 8 * span, bytes);
    }
    UNROLL for (int c = 0; c < 4; c++) {
        pairs[c] = select_bytes(rows[0].word[c / 2], rows[1].word[c / 2], c % 2 ? 0x7632 : 0x5410);
    }
}

#endif
