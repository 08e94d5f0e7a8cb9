// Small products on matrix cores.
//
// Tile:  a wave takes a strip of MATRIX_M rows by all N columns, in each of BLOCKS consecutive products. A product that
//        is smaller than the instruction is padded.
// Lanes: the fragment layout of the header that INSTRUCTION names.
// Archs: NVIDIA from sm_75, CDNA, and RDNA from RDNA3.
//
// Shared memory has room for a whole group, whose size is a multiple of BLOCKS. At the end of the batch, an
// instruction's unused blocks multiply whatever is in shared memory, and their sums are never stored.
#include "group.h"
#include INSTRUCTION

#ifndef BLOCKS
#define BLOCKS 1
DEVICE int operand_block(int) { return 0; }
DEVICE int sum_block(int, int) { return 0; }
#endif

#include "sums.h"

constexpr int STRIPS = CEIL_DIV(M, MATRIX_M), TILES = CEIL_DIV(N, MATRIX_N), STEPS = CEIL_DIV(K, MATRIX_K);

// Three choices for mma.sync. If a row's length is not a multiple of 8 bytes, each fragment word reads STEPS
// consecutive words over the steps, which has fewer bank conflicts and loads a shared word once. A lane's sums are
// adjacent in pairs, so they are stored in pairs. Two tiles at a time leave registers for more blocks.
#if defined(__CUDACC__)
constexpr bool CONTIGUOUS_WORDS = ROW_BYTES % 8, STORE_PAIRS = N % 2 == 0;
constexpr int TILES_AT_ONCE = MIN(TILES, 2);
#else
constexpr bool CONTIGUOUS_WORDS = false, STORE_PAIRS = false;
constexpr int TILES_AT_ONCE = TILES;
#endif

// Returns the word of a row that a step needs at the instruction's k index `depth`.
DEVICE u32 operand_word(u32 row, int step, int depth) {
    if (CONTIGUOUS_WORDS) return padded_word_at(row, depth * INPUT_BYTES * STEPS + 4 * step);
    const u32 byte = (step * MATRIX_K + depth) * INPUT_BYTES;
    return step < K / MATRIX_K ? word_at(row, byte) : padded_word_at(row, byte);
}

// LLVM may sink a WMMA into the branch that uses its sums, where only some lanes have computed their operands
// (llvm-project pull request 178314). A use by the whole wave prevents that.
DEVICE void keep_convergent(const Sums &sums) {
#if defined(__GFX11__) || defined(__GFX12__)
    asm volatile("" :: "v"(sums.value[0]));
#endif
}

DEVICE Sums tile_sums(const FragmentA (&a)[STEPS], const Span &span, u32 product, u32 column, int lane) {
    Sums sums = {};
    UNROLL for (int step = 0; step < STEPS; step++) {
        FragmentB b;
        UNROLL for (int w = 0; w < FRAGMENT_B_WORDS; w++) {
            b.word[w] = operand_word(row_at<N>(span, product, column + b_column(lane, w)), step, b_k(lane, w));
        }
        mma(a[step], b, sums);
    }
    keep_convergent(sums);
    return sums;
}

DEVICE void store_tile(const Span &span, u32 first, u32 top, u32 left, int lane, const Sums &sums) {
    UNROLL for (int i = 0; i < MATRIX_SUMS; i += 1 + STORE_PAIRS) {
        const u32 product = first + sum_block(lane, i);
        const u32 row = top + sum_row(lane, i), column = left + sum_column(lane, i);
        if constexpr (STORE_PAIRS) store_sum_pair(span, product, row, column, sums.value[i], sums.value[i + 1]);
        else store_sum(span, product, row, column, sums.value[i]);
    }
}

GROUP_KERNEL matrix(const u8 *a, const u8 *b, u8 *c, u32 batch, u32 size, u32 b_chunk, u32 c_chunk) {
    const Group group = group_of(batch, size, b_chunk, c_chunk);
    load_group(group, a, b);
    const int lane = (u32)thread_x() % WAVE;
    const u32 items = CEIL_DIV(group.count, BLOCKS) * STRIPS;
    _Pragma("unroll 1") for (u32 item = (u32)thread_x() / WAVE; item < items; item += blockDim.x / WAVE) {
        const u32 first = item / STRIPS * BLOCKS, row = item % STRIPS * MATRIX_M;
        const u32 product = first + operand_block(lane);
        FragmentA strip[STEPS];
        UNROLL for (int step = 0; step < STEPS; step++) {
            UNROLL for (int w = 0; w < FRAGMENT_A_WORDS; w++) {
                const u32 start = row_at<M>(group.a, product, row + a_row(lane, w));
                strip[step].word[w] = operand_word(start, step, a_k(lane, w));
            }
        }
        UNROLL for (int tile = 0; tile < TILES; tile += TILES_AT_ONCE) {
            Sums sums[TILES_AT_ONCE];
            UNROLL for (int i = 0; i < TILES_AT_ONCE && tile + i < TILES; i++) {
                sums[i] = tile_sums(strip, group.b, product, (tile + i) * MATRIX_N, lane);
            }
            UNROLL for (int i = 0; i < TILES_AT_ONCE && tile + i < TILES; i++) {
                store_tile(group.c, first, row, (tile + i) * MATRIX_N, lane, sums[i]);
            }
        }
    }
    store_group(group, c);
}
