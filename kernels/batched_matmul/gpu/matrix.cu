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

// One instruction's depth of the strip. Only the last may pass the end of k.
template <bool LAST> DEVICE void add_step(const Group &group, u32 product, u32 row, int lane, int step, Sums *sums) {
    const auto word = [step](u32 at, int depth) {
        const u32 byte = (step * MATRIX_K + depth) * GIVEN_BYTES;
        return LAST ? padded_word_at(at, byte) : word_at(at, byte);
    };
    MatrixA a;
    UNROLL for (int w = 0; w < MATRIX_A_WORDS; w++) {
        a.word[w] = word(row_at<M>(group.a, product, row + a_row(lane, w)), a_depth(lane, w));
    }
    UNROLL for (int tile = 0; tile < TILES; tile++) {
        MatrixB b;
        UNROLL for (int w = 0; w < MATRIX_B_WORDS; w++) {
            b.word[w] = word(row_at<N>(group.b, product, tile * MATRIX_N + b_column(lane, w)), b_depth(lane, w));
        }
        multiply(a, b, sums[tile]);
    }
}

// LLVM may move a WMMA into the branch that uses its sums, where only some lanes have computed their operands
// (llvm-project pull request 178314). A use by the whole wave keeps it out.
DEVICE void keep_whole(const Sums &sums) {
#if defined(__GFX11__) || defined(__GFX12__)
    asm volatile("" :: "v"(sums.value[0]));
#endif
}

GROUP_KERNEL matrix(const u8 *a, const u8 *b, u8 *c, u32 batch, u32 size, u32 b_line, u32 c_line) {
    const Group group = group_of(batch, size, b_line, c_line);
    load_group(group, a, b);
    const int lane = (u32)thread_x() % WAVE;
    const u32 items = CEIL_DIV(group.count, BLOCKS) * STRIPS;
    _Pragma("unroll 1") for (u32 item = (u32)thread_x() / WAVE; item < items; item += blockDim.x / WAVE) {
        const u32 first = item / STRIPS * BLOCKS, row = item % STRIPS * MATRIX_M;
        const u32 product = first + operand_block(lane);
        Sums sums[TILES] = {};
        _Pragma("unroll 1") for (int step = 0; step < K / MATRIX_K; step++) {
            add_step<false>(group, product, row, lane, step, sums);
        }
        if (K % MATRIX_K) add_step<true>(group, product, row, lane, STEPS - 1, sums);
        UNROLL for (int tile = 0; tile < TILES; tile++) keep_whole(sums[tile]);

        UNROLL for (int tile = 0; tile < TILES; tile++) {
            UNROLL for (int i = 0; i < MATRIX_SUMS; i++) {
                const u32 column = tile * MATRIX_N + sum_column(lane, i);
                put_sum(group.c, first + sum_block(lane, i), row + sum_row(lane, i), column, sums[tile].value[i]);
            }
        }
    }
    store_group(group, c);
}
