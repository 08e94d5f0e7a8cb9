// The pipeline that loads key and value tiles into shared memory while the block computes on the previous tile.
//
// A block calls keys(step) and values(step) in turn. Each call has a barrier, after which the previous tile may be
// overwritten. From sm_80 on, cp.async runs 2 * STAGES - 1 tiles ahead. Elsewhere one tile is prefetched into
// registers.
#ifndef PIPELINE_H
#define PIPELINE_H
#include "block.h"

constexpr int TILE_CHUNKS = TILE_KEYS * CHUNKS, THREAD_COPIES = TILE_CHUNKS / THREADS, ROWS_PER_COPY = THREADS / CHUNKS;
static_assert(TILE_CHUNKS % THREADS == 0 && THREADS % CHUNKS == 0, "the threads must divide the tile");

struct Stage { Words4 keys[TILE_CHUNKS], values[TILE_CHUNKS]; };

// A thread's copy i moves chunk thread() + i * THREADS of a tile.
DEVICE u32 copy_destination(int i) {
    return swizzled(thread() / CHUNKS + i * ROWS_PER_COPY % 8, thread() % CHUNKS) + i * ROWS_PER_COPY / 8 * 8 * CHUNKS;
}
// Keys past the end are clamped to the last key, and are masked later.
DEVICE u32 copy_source(const Block &block, int step, int i) {
    return MIN(step * TILE_CHUNKS + thread() + i * THREADS, (block.keys - 1) * CHUNKS + thread() % CHUNKS);
}

// Call this before constructing the pipeline. The queries have arrived once the first keys() returns.
DEVICE void copy_queries(const Block &block, Words4 *tile) {
    UNROLL for (int i = 0; i < CEIL_DIV(TILE_ROWS, ROWS_PER_COPY); i++) {
        const u32 row = thread() / CHUNKS + i * ROWS_PER_COPY;
        if (TILE_ROWS % ROWS_PER_COPY && row >= TILE_ROWS) break;
        cp_async(tile + copy_destination(i), (const u8 *)(block.query(row) + thread() % CHUNKS), 16);
    }
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800

struct KvPipeline {
    const Block &block;
    Stage *stages;

    DEVICE_MEMBER KvPipeline(const Block &block, Stage *stages) : block(block), stages(stages) {
        UNROLL for (int i = 0; i < STAGES; i++) {
            const int step = block.first_step + i;
            start(stage(step).keys, block.k, step);
            if (i < STAGES - 1) start(stage(step).values, block.v, step);
        }
    }

    DEVICE_MEMBER const Words4 *keys(int step) {
        cp_async_wait<2 * STAGES - 2>();
        barrier();
        start(stage(step + STAGES - 1).values, block.v, step + STAGES - 1);
        return stage(step).keys;
    }

    DEVICE_MEMBER const Words4 *values(int step) {
        cp_async_wait<2 * STAGES - 2>();
        barrier();
        start(stage(step).keys, block.k, step + STAGES);
        return stage(step).values;
    }

    // A block with no steps may still have the copies of its queries in flight.
    DEVICE_MEMBER void drain() { cp_async_wait<0>(); }

    DEVICE_MEMBER Stage &stage(u32 step) { return stages[step % STAGES]; }

    DEVICE_MEMBER void start(Words4 *tile, const Words4 *source, int step) {
        if (step < block.end_step) {
            if ((step + 1) * TILE_KEYS <= block.keys) {
                const Words4 *first = source + (step * TILE_CHUNKS + thread());
                UNROLL for (int i = 0; i < THREAD_COPIES; i++) {
                    cp_async(tile + copy_destination(i), (const u8 *)(first + i * THREADS), 16);
                }
            } else {
                _Pragma("unroll 1") for (int i = 0; i < THREAD_COPIES; i++) {
                    cp_async(tile + copy_destination(i), (const u8 *)(source + copy_source(block, step, i)), 16);
                }
            }
        }
        cp_async_commit();
    }
};

#else

static_assert(STAGES == 1, "more stages need asynchronous copies");

struct KvPipeline {
    const Block &block;
    Stage *stage;
    // An array of words, because hipRTC puts an array of Words4 in scratch memory.
    u32 prefetched[THREAD_COPIES][4];

    DEVICE_MEMBER KvPipeline(const Block &block, Stage *stage) : block(block), stage(stage) {
        fetch(block.k, block.first_step);
    }

    DEVICE_MEMBER const Words4 *keys(int step) {
        store_tile(stage->keys);
        fetch(block.v, step);
        return stage->keys;
    }

    DEVICE_MEMBER const Words4 *values(int step) {
        store_tile(stage->values);
        if (step + 1 < block.end_step) fetch(block.k, step + 1);
        return stage->values;
    }

    DEVICE_MEMBER void drain() {}

    DEVICE_MEMBER void fetch(const Words4 *source, int step) {
        UNROLL for (int i = 0; i < THREAD_COPIES; i++) {
            load_aligned_words(prefetched[i], (const u8 *)(source + copy_source(block, step, i)), 4);
        }
    }

    DEVICE_MEMBER void store_tile(Words4 *tile) {
        UNROLL for (int i = 0; i < THREAD_COPIES; i++) {
            tile[copy_destination(i)] = {{prefetched[i][0], prefetched[i][1], prefetched[i][2], prefetched[i][3]}};
        }
        barrier();
    }
};

#endif

// The empty asm hides how the lane's offset was computed. Otherwise LLVM folds the constant part of each address into
// it, and needs a register for every address.
template <class Value> DEVICE Value load_at_offset(const Words4 *tile, u32 bytes) {
#if defined(__AMDGCN__)
    asm("" : "+v"(bytes));
    __builtin_assume(bytes < 1 << 18);
#endif
    return *(const Value *)((const u8 *)tile + bytes);
}

// Values are stored key by key, but a product needs two keys in one word. This returns such a word, for keys `key`
// (even) and `key + 1`, for each of the four columns from 64 * span + 4 * (thread() % 16) on.
DEVICE void load_value_pairs(const Words4 *tile, u32 key, int span, u32 (&pairs)[4]) {
    struct alignas(8) Words2 { u32 word[2]; } rows[2];
    UNROLL for (int i = 0; i < 2; i++) {
        const u32 bytes = 16 * swizzled(key % 8 + i, thread() % 16 / 2) + thread() % 2 * 8;
        rows[i] = load_at_offset<Words2>(tile + key / 8 * 8 * CHUNKS + 8 * span, bytes);
    }
    UNROLL for (int c = 0; c < 4; c++) {
        pairs[c] = byte_perm(rows[0].word[c / 2], rows[1].word[c / 2], c % 2 ? 0x7632 : 0x5410);
    }
}

#endif
