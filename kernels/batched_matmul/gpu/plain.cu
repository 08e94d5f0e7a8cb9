// Small products without matrix cores: dot4 on int8, and pairs of f16 accumulated in f32.
//
// Tile:  a thread computes TILE_M x TILE_N sums of one product.
// Lanes: a thread's rows and columns are interleaved with its neighbours', so a wave reads consecutive rows, which
//        start in different banks.
// Archs: any GPU.
#include "group.h"

constexpr u32 TILES_M = CEIL_DIV(M, TILE_M), TILES_N = CEIL_DIV(N, TILE_N);

#if INT8
DEVICE Sum dot(u32 a, u32 b, Sum sum) { return dot4(a, b, sum); }
#else
DEVICE Sum dot(u32 a, u32 b, Sum sum) { return dot2(a, b, sum); }
#endif

struct Tile { u32 a_rows[TILE_M], b_rows[TILE_N]; Sum sums[TILE_M][TILE_N]; };

// Adds the products of WORDS words of each row. With LAST, the words may pass the end of the row.
template <int WORDS, bool LAST> DEVICE void add_words(Tile &tile, u32 first_byte) {
    UNROLL for (int w = 0; w < WORDS; w++) {
        const u32 byte = first_byte + 4 * w;
        u32 b[TILE_N];
        UNROLL for (int j = 0; j < TILE_N; j++) {
            b[j] = LAST ? padded_word_at(tile.b_rows[j], byte) : word_at(tile.b_rows[j], byte);
        }
        UNROLL for (int i = 0; i < TILE_M; i++) {
            const u32 a = LAST ? padded_word_at(tile.a_rows[i], byte) : word_at(tile.a_rows[i], byte);
            UNROLL for (int j = 0; j < TILE_N; j++) tile.sums[i][j] = dot(a, b[j], tile.sums[i][j]);
        }
    }
}

GROUP_KERNEL plain(const u8 *a, const u8 *b, u8 *c, u32 batch, u32 size, u32 b_chunk, u32 c_chunk) {
    const Group group = group_of(batch, size, b_chunk, c_chunk);
    load_group(group, a, b);
    _Pragma("unroll 1") for (u32 item = thread_x(); item < group.count * TILES_M * TILES_N; item += blockDim.x) {
        const u32 product = item / (TILES_M * TILES_N), row = item / TILES_N % TILES_M, column = item % TILES_N;
        Tile tile = {};
        UNROLL for (int i = 0; i < TILE_M; i++) tile.a_rows[i] = row_at<M>(group.a, product, row + i * TILES_M);
        UNROLL for (int j = 0; j < TILE_N; j++) tile.b_rows[j] = row_at<N>(group.b, product, column + j * TILES_N);

        constexpr u32 WHOLE = ROW_BYTES / CHUNK_BYTES * CHUNK_BYTES;
        _Pragma("unroll 1") for (u32 byte = 0; byte != WHOLE; byte += CHUNK_BYTES)
            add_words<CHUNK_BYTES / 4, false>(tile, byte);
        add_words<CEIL_DIV(ROW_BYTES - WHOLE, 4), true>(tile, WHOLE);

        UNROLL for (int i = 0; i < TILE_M; i++) {
            UNROLL for (int j = 0; j < TILE_N; j++) {
                store_sum(group.c, product, row + i * TILES_M, column + j * TILES_N, tile.sums[i][j]);
            }
        }
    }
    store_group(group, c);
}
