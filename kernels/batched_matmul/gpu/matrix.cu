// Small products on matrix cores: NVIDIA from sm_75, CDNA, and RDNA from RDNA3.
// A wave has a strip of MATRIX_M rows and all the columns, in each of BLOCKS consecutive products. A product that is
// smaller than the instruction is padded. INSTRUCTION is a header with the interface of kernels/matrix.h.
//
// Shared memory has room for a whole group, which is a multiple of BLOCKS. Where the batch ends sooner, the spare
// blocks multiply what lies there, and their sums are never stored.
#include "group.h"
#include INSTRUCTION

#ifndef BLOCKS
#define BLOCKS 1
DEVICE int operand_block(int) { return 0; }
DEVICE int sum_block(int, int) { return 0; }
#endif

#if INT8
typedef IntSums Sums;
#else
typedef FloatSums Sums;
#endif

constexpr int STRIPS = CEIL_DIV(M, MATRIX_M), TILES = CEIL_DIV(N, MATRIX_N), STEPS = CEIL_DIV(K, MATRIX_K);

// With mma.sync, a row whose length is no multiple of 8 bytes is dealt out differently: each word of the instruction
// takes STEPS consecutive ones. Fewer lanes then meet in a bank, and a word that two steps share is loaded once.
// A lane's sums come in neighbouring pairs there too. Taking few tiles at once leaves registers for more blocks.
#if defined(__CUDACC__)
constexpr bool IN_RUNS = ROW_BYTES % 8, IN_PAIRS = N % 2 == 0;
constexpr int AT_ONCE = MIN(TILES, 2);
#else
constexpr bool IN_RUNS = false, IN_PAIRS = false;
constexpr int AT_ONCE = TILES;
#endif

// The word of a row that a step has at one of the instruction's depths.
DEVICE u32 operand_word(u32 row, int step, int depth) {
    if (IN_RUNS) return padded_word_at(row, depth * GIVEN_BYTES * STEPS + 4 * step);
    const u32 byte = (step * MATRIX_K + depth) * GIVEN_BYTES;
    return step < K / MATRIX_K ? word_at(row, byte) : padded_word_at(row, byte);
}

// LLVM may move a WMMA into the branch that uses its sums, where only some lanes have computed their operands
// (llvm-project pull request 178314). A use by the whole wave keeps it out.
DEVICE void keep_whole(const Sums &sums) {
#if defined(__GFX11__) || defined(__GFX12__)
    asm volatile("" :: "v"(sums.value[0]));
#endif
}

DEVICE Sums tile_sums(const MatrixA (&a)[STEPS], const Run &run, u32 product, u32 column, int lane) {
    Sums sums = {};
    UNROLL for (int step = 0; step < STEPS; step++) {
        MatrixB b;
        UNROLL for (int w = 0; w < MATRIX_B_WORDS; w++) {
            b.word[w] = operand_word(row_at<N>(run, product, column + b_column(lane, w)), step, b_depth(lane, w));
        }
        multiply(a[step], b, sums);
    }
    keep_whole(sums);
    return sums;
}

DEVICE void put_tile(const Run &run, u32 first, u32 top, u32 left, int lane, const Sums &sums) {
    UNROLL for (int i = 0; i < MATRIX_SUMS; i += 1 + IN_PAIRS) {
        const u32 product = first + sum_block(lane, i);
        const u32 row = top + sum_row(lane, i), column = left + sum_column(lane, i);
        if constexpr (IN_PAIRS) put_sums(run, product, row, column, sums.value[i], sums.value[i + 1]);
        else put_sum(run, product, row, column, sums.value[i]);
    }
}

GROUP_KERNEL matrix(const u8 *a, const u8 *b, u8 *c, u32 batch, u32 size, u32 b_line, u32 c_line) {
    const Group group = group_of(batch, size, b_line, c_line);
    load_group(group, a, b);
    const int lane = (u32)thread_x() % WAVE;
    const u32 items = CEIL_DIV(group.count, BLOCKS) * STRIPS;
    _Pragma("unroll 1") for (u32 item = (u32)thread_x() / WAVE; item < items; item += blockDim.x / WAVE) {
        const u32 first = item / STRIPS * BLOCKS, row = item % STRIPS * MATRIX_M;
        const u32 product = first + operand_block(lane);
        MatrixA strip[STEPS];
        UNROLL for (int step = 0; step < STEPS; step++) {
            UNROLL for (int w = 0; w < MATRIX_A_WORDS; w++) {
                const u32 start = row_at<M>(group.a, product, row + a_row(lane, w));
                strip[step].word[w] = operand_word(start, step, a_depth(lane, w));
            }
        }
        UNROLL for (int tile = 0; tile < TILES; tile += AT_ONCE) {
            Sums sums[AT_ONCE];
            UNROLL for (int i = 0; i < AT_ONCE && tile + i < TILES; i++) {
                sums[i] = tile_sums(strip, group.b, product, (tile + i) * MATRIX_N, lane);
            }
            UNROLL for (int i = 0; i < AT_ONCE && tile + i < TILES; i++) {
                put_tile(group.c, first, row, (tile + i) * MATRIX_N, lane, sums[i]);
            }
        }
    }
    store_group(group, c);
}
