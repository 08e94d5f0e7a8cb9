// The query rows and the keys that a block works on.
//
// The rows of a KV head are ordered by query, and within a query by the `group` heads that share the KV head. One tile
// therefore serves a whole group in one pass over the keys, and its rows have nearly the same causal limit.
#ifndef BLOCK_H
#define BLOCK_H
#include "merge.h"

// Returns the index of a tile's 16-byte chunk in shared memory. The XOR swizzle spreads one column of chunks of eight
// rows over all the banks.
DEVICE u32 swizzled(u32 row, u32 chunk) { return row * CHUNKS + (chunk & ~7u) + ((chunk ^ row) & 7); }

struct Sizes {
    u32 kv_heads, group, queries;
    int keys, causal;
    // The grid's y axis splits the keys. Each split has `split_steps` steps of TILE_KEYS keys.
    int splits, split_steps;
    // The grid's x axis interleaves this many KV heads, and goes from their last row tiles to their first. Under a
    // causal mask the longest blocks then start first, while the keys of the running blocks still fit in the cache.
    u32 interleaved_heads;
    // row / group is computed as row * group_inverse >> group_shift.
    u32 group_inverse, group_shift;
};

struct Block : Sizes {
    const Words4 *q, *k, *v;
    u32 kv_head, first_row;
    // Steps before `first_masked` need no mask.
    int first_step, end_step, first_masked;

    DEVICE_MEMBER Block(const Sizes &sizes, const Words4 *q, const Words4 *all_k, const Words4 *all_v)
        : Sizes(sizes), q(q) {
        const u32 tiles = CEIL_DIV(queries * group, TILE_ROWS);
        kv_head = block_x(), first_row = 0;
        if (tiles > 1) {
            const u32 first_head = block_x() / (interleaved_heads * tiles) * interleaved_heads;
            const u32 heads = MIN(interleaved_heads, kv_heads - first_head), place = block_x() - first_head * tiles;
            kv_head = first_head + place % heads;
            first_row = (tiles - 1 - place / heads) * TILE_ROWS;
        }
        k = all_k + (i64)kv_head * keys * CHUNKS;
        v = all_v + (i64)kv_head * keys * CHUNKS;
        first_step = block_y() * split_steps;
        end_step = MIN(first_step + split_steps, (int)CEIL_DIV((u32)visible_keys(TILE_ROWS - 1), TILE_KEYS));
        first_masked = (u32)visible_keys(0) / TILE_KEYS;
    }

    DEVICE_MEMBER bool has_row(u32 row) const { return first_row + row < queries * group; }
    // Rows past the end are clamped to the last row.
    DEVICE_MEMBER u32 clamped(u32 row) const { return MIN(first_row + row, queries * group - 1); }
    DEVICE_MEMBER u32 query_of(u32 row) const {
        return (unsigned long long)clamped(row) * group_inverse >> group_shift;
    }

    // The causal mask aligns the last query with the last key.
    DEVICE_MEMBER int visible_keys(u32 row) const { return MAX(keys - causal * (int)(queries - 1 - query_of(row)), 0); }

    // Returns the index of a tile's row in q and in out.
    DEVICE_MEMBER i64 output_row(u32 row) const {
        const u32 member = clamped(row) - query_of(row) * group;
        return (kv_head * group + member) * queries + query_of(row);
    }
    DEVICE_MEMBER i64 partial_row(u32 row) const {
        return (i64)block_y() * (kv_heads * group * queries) + output_row(row);
    }
    DEVICE_MEMBER const Words4 *query(u32 row) const { return q + output_row(row) * CHUNKS; }
};

#endif
