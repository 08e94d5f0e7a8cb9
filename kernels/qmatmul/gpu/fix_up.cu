// Stream-k's fix-up: adds the partial tiles to the output, in a fixed order.
//
// Tile:  block (b, part) takes 1,024 outputs of the tile that block b of the main kernel finished but did not begin. If
//        there is no such tile, it does nothing.
// Lanes: a thread takes four adjacent rows of one column, and keeps the loads of IN_FLIGHT partial tiles in flight.
// Archs: any GPU.
#include "extensions.h"
#include "../element.h"
#include "stream_k.h"

constexpr int THREADS = 256, IN_FLIGHT = 8;

KERNEL(THREADS) fix_up(const float *partial, Element *y, int m, int n, int tile_m,
                       int tile_n, int tile_steps) {
    const int tiles_n = CEIL_DIV(n, tile_n);
    const i64 steps = (i64)CEIL_DIV(m, tile_m) * tiles_n * tile_steps;
    const i64 begin = first_step_of(block_x(), grid_x(), steps);
    const int tile = (int)(begin / tile_steps);
    const i64 tile_begin = (i64)tile * tile_steps;
    const int first_block = block_with_step(tile_begin, grid_x(), steps);
    grid_dependency_wait();
    if (begin == tile_begin || first_step_of(block_x() + 1, grid_x(), steps) < tile_begin + tile_steps) return;

    const int at = (block_y() * THREADS + thread_x()) * 4;
    const int row = tile / tiles_n * tile_m + at % tile_m, column = tile % tiles_n * tile_n + at / tile_m;
    if (at >= tile_m * tile_n || row >= m || column >= n) return;
    Element *out = y + (i64)column * m + row;
    float sums[4];
#if ELEMENT == FLOAT32
    UNROLL for (int i = 0; i < 4; i++) sums[i] = out[MIN(i, m - 1 - row)];
#else
    // The finishing block's share is not in the 16-bit output, but in a second set of partial tiles.
    const Floats4 last = *(const Floats4 *)(partial + (i64)(grid_x() + block_x()) * tile_m * tile_n + at);
    UNROLL for (int i = 0; i < 4; i++) sums[i] = last.value[i];
#endif
    for (int b = first_block; b < block_x(); b += IN_FLIGHT) {
        Floats4 parts[IN_FLIGHT];
        UNROLL for (int j = 0; j < IN_FLIGHT; j++) {
            parts[j] = *(const Floats4 *)(partial + (i64)MIN(b + j, block_x() - 1) * tile_m * tile_n + at);
        }
        UNROLL for (int j = 0; j < IN_FLIGHT; j++) {
            UNROLL for (int i = 0; i < 4; i++) sums[i] += b + j < block_x() ? parts[j].value[i] : 0;
        }
    }
    UNROLL for (int i = 0; i < 4; i++) {
        if (row + i < m) out[i] = to_element(sums[i]);
    }
}
