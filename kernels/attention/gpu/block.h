// Which rows and keys a block has.
//
// The rows of a KV head are its queries in order, each with the `group` heads that share it. So one tile serves
// a whole group with one pass over the keys, and its rows' masks end close together. A line is a row of q or out.
#ifndef BLOCK_H
#define BLOCK_H
#include "mean.h"

// Where a chunk of a tile lies in shared memory. The same chunk of eight rows covers all the banks.
DEVICE u32 swizzled(u32 row, u32 chunk) { return row * CHUNKS + (chunk & ~7u) + ((chunk ^ row) & 7); }

struct Sizes {
    u32 kv_heads, group, queries;
    int keys, causal;
    // The blocks along y each take `split_steps` steps of TILE_KEYS keys.
    int splits, split_steps;
    // The blocks along x pass through this many KV heads side by side, from their last tiles to their first. Under
    // a mask the longest blocks then start first, and the keys that running blocks share still fit in the cache.
    u32 together;
    // row * group_inverse >> group_shift is row / group.
    u32 group_inverse, group_shift;
};

struct Block : Sizes {
    const Words4 *q, *k, *v;
    u32 kv_head, first_row;
    // Every row sees every key of the steps before `first_masked`.
    int first_step, end_step, first_masked;

    METHOD Block(const Sizes &sizes, const Words4 *q, const Words4 *all_k, const Words4 *all_v) : Sizes(sizes), q(q) {
        const u32 tiles = CEIL_DIV(queries * group, TILE_ROWS);
        kv_head = block_x(), first_row = 0;
        if (tiles > 1) {
            const u32 first_head = block_x() / (together * tiles) * together;
            const u32 heads = MIN(together, kv_heads - first_head), place = block_x() - first_head * tiles;
            kv_head = first_head + place % heads;
            first_row = (tiles - 1 - place / heads) * TILE_ROWS;
        }
        k = all_k + (i64)kv_head * keys * CHUNKS;
        v = all_v + (i64)kv_head * keys * CHUNKS;
        first_step = block_y() * split_steps;
        end_step = MIN(first_step + split_steps, (int)CEIL_DIV((u32)keys_seen(TILE_ROWS - 1), TILE_KEYS));
        first_masked = (u32)keys_seen(0) / TILE_KEYS;
    }

    METHOD bool has(u32 row) const { return first_row + row < queries * group; }
    // A row past the end stands for the last.
    METHOD u32 clamped(u32 row) const { return MIN(first_row + row, queries * group - 1); }
    METHOD u32 query_of(u32 row) const { return (unsigned long long)clamped(row) * group_inverse >> group_shift; }

    // The mask lines the last query up with the last key.
    METHOD int keys_seen(u32 row) const { return MAX(keys - causal * (int)(queries - 1 - query_of(row)), 0); }

    METHOD i64 line(u32 row) const {
        const u32 member = clamped(row) - query_of(row) * group;
        return (kv_head * group + member) * queries + query_of(row);
    }
    METHOD i64 split_line(u32 row) const { return (i64)block_y() * (kv_heads * group * queries) + line(row); }
    METHOD const Words4 *query(u32 row) const { return q + line(row) * CHUNKS; }
};

#endif
