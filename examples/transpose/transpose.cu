// Any GPU arch; 256 threads a block. A block moves a TILE x TILE tile through shared memory, or with TILE 0
// each thread moves one element.
#include "portability.h"

KERNEL(256) transpose(const float *a, float *b, int rows, int columns) {
#if TILE
    SHARED float tile[TILE][TILE + 1];
    const int across = CEIL_DIV(columns, TILE);
    const i64 top = block_x() / across * TILE, left = block_x() % across * TILE;
    for (int at = thread_x(); at < TILE * TILE; at += 256) {
        const int i = at / TILE, j = at % TILE;
        if (top + i < rows && left + j < columns) tile[i][j] = a[(top + i) * columns + left + j];
    }
    barrier();
    for (int at = thread_x(); at < TILE * TILE; at += 256) {
        const int j = at / TILE, i = at % TILE;
        if (top + i < rows && left + j < columns) b[(left + j) * rows + top + i] = tile[i][j];
    }
#else
    const i64 at = (i64)block_x() * 256 + thread_x();
    if (at < (i64)rows * columns) b[at % columns * rows + at / columns] = a[at];
#endif
}
