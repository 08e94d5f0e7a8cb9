// The thread that fills product.cu's rings.

// `whole` has the bundles of rows that are complete. `ragged` has one bundle more, and only the rows that that one has.
// So neither reaches past the end of the weights.
struct WeightMaps { const TensorMap &whole, &ragged; int ragged_rows; };

// Calls `copy(box, map, x, y)` for each box of a step.
template <class Copy> DEVICE void for_each_box(const WeightMaps &maps, const Boxes &boxes, const Share &share, int step, Copy copy) {
    _Pragma("unroll 1") for (int box = 0; box < boxes.count(); box++) {
        copy(box, box < maps.ragged_rows ? maps.ragged : maps.whole, (boxes.first_byte(box, step) & ~15) / W_ELEMENT_BYTES,
             share.first_row >> boxes.bundle_log2);
    }
}

// Weights that only one block reads leave L2 first.
DEVICE u64 cache_policy(bool read_once) {
    u64 policy;
    if (read_once) asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    else asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
    return policy;
}

DEVICE void tma_load_with_policy(u32 tile, u32 mbarrier, const TensorMap &map, int x, int y, u64 policy) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
                 " [%0], [%1, {%3, %4}], [%2], %5;" :: "r"(tile), "l"(&map), "r"(mbarrier), "r"(x), "r"(y), "l"(policy) : "memory");
}

// The copies are issued in the order of their use, since the later ones queue behind the earlier.
DEVICE void produce(const WeightMaps &maps, const u8 *packed, const float *column_scales, WeightRing w, ActivationRing x,
                    const Boxes &boxes, const Share &share, int steps, u64 policy) {
    // Until the wait, an earlier kernel may still be writing the weights. So they go only as far as L2, which is coherent.
    constexpr int PREFETCHED_STEPS = 2;
    _Pragma("unroll 1") for (int step = share.first_step; step < MIN(share.first_step + PREFETCHED_STEPS, share.end_step); step++)
        for_each_box(maps, boxes, share, step, [](int, const TensorMap &map, int x, int y) { tma_prefetch(map, x, y); });
    const u8 *from = packed + ((i64)share.first_column * steps + (i64)share.first_step * TILE_N) * (2 * STEP);
    const u32 shared = shared_address(shared_memory);
    grid_dependency_wait();

    _Pragma("unroll 1") for (int step = share.first_step; step < share.end_step; step++, w.advance()) {
        wait_for_phase(w.empty(), w.parity ^ 1);
        mbarrier_arrive_expect_tx(w.full(), W_LOADED_BYTES);
        const u32 stage = shared + W_RING + w.stage * W_STAGE_BYTES;
        for_each_box(maps, boxes, share, step, [&](int box, const TensorMap &map, int x, int y) {
            tma_load_with_policy(stage + box * boxes.rows() * W_PITCH, w.full(), map, x, y, policy);
        });
        _Pragma("unroll 1") for (int i = 0; i < STEP / X_STAGE_K; i++, from += X_STAGE_BYTES, x.advance()) {
            const bool with_scales = step == share.end_step - 1 && i == 0;
            wait_for_phase(x.empty(), x.parity ^ 1);
            mbarrier_arrive_expect_tx(x.full(), X_STAGE_BYTES + (with_scales ? 4 * TILE_N : 0));
            bulk_load(shared + X_RING + x.stage * X_STAGE_BYTES, from, X_STAGE_BYTES, x.full());
            if (with_scales) bulk_load(shared + COLUMN_SCALES, column_scales + share.first_column, 4 * TILE_N, x.full());
        }
    }
}
