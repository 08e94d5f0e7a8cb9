// Products of more than 16 rows and columns, with mma.sync.
//
// Tile:  a wave takes a patch of HEIGHT x WIDTH squares of 16 x 16. These products are bound by reads of shared memory,
//        and a patch reads fewer rows than a strip of the same area.
// Lanes: the four lanes that share a row each take one contiguous quarter of it, in loads as wide as its alignment
//        allows. This is valid because k may be in any order, as long as a and b use the same one.
// Archs: NVIDIA from sm_75.
//
// With DIRECT, which needs N to be a multiple of 4, the sums are stored from registers to global memory.
#include "group.h"
#include INSTRUCTION
#include "sums.h"

constexpr int SQUARE = 16, SQUARES_M = CEIL_DIV(M, SQUARE), SQUARES_N = CEIL_DIV(N, SQUARE);
constexpr int HEIGHT = SQUARES_M % MAX_HEIGHT ? 1 : MAX_HEIGHT, WIDTH = SQUARES_N % 2 ? SQUARES_N : 2;
constexpr int PATCHES_M = SQUARES_M / HEIGHT, PATCHES_N = SQUARES_N / WIDTH;
constexpr int STEPS = CEIL_DIV(K, MATRIX_K), WORDS = STEPS * FRAGMENT_B_WORDS;

// The instruction takes a square's rows as two halves of eight, and any eight rows may form a half. Here the halves
// alternate every INTERLEAVE rows. For rows of an odd number of f16, taking every other row avoids bank conflicts. An
// interleave below 4 also gives a lane four adjacent columns.
constexpr bool ODD_ROWS = ROW_BYTES % 4 == 2 && STEPS == 4;
constexpr int INTERLEAVE_N = ODD_ROWS ? 1 : DIRECT ? 2 : 8, INTERLEAVE_M = ODD_ROWS || C_ROW_BYTES % 4 ? 1 : 8;
template <int INTERLEAVE> DEVICE u32 row_in_square(int half, u32 i) {
    return (i / INTERLEAVE * 2 + half) * INTERLEAVE + i % INTERLEAVE;
}

struct QuarterRow { u32 word[WORDS]; };

DEVICE QuarterRow load_quarter_row(u32 row, u32 lane) {
    constexpr u32 BYTES = 4 * WORDS, PIECE = (ROW_BYTES | BYTES) % 16 == 0 ? 4 : (ROW_BYTES | BYTES) % 8 == 0 ? 2 : 1;
    struct alignas(4 * PIECE) Piece { u32 word[PIECE]; };
    QuarterRow quarter;
    UNROLL for (u32 w = 0; w < WORDS; w += PIECE) {
        const u32 byte = lane % 4 * BYTES + 4 * w;
        const bool inside_in_all_lanes = 3 * BYTES + 4 * (w + PIECE) <= ROW_BYTES;
        if constexpr (PIECE == 1) {
            quarter.word[w] = inside_in_all_lanes ? word_at(row, byte) : padded_word_at(row, byte);
        } else {
            Piece piece = {};
            if (inside_in_all_lanes || byte < ROW_BYTES) piece = *(const Piece *)row_address<ROW_BYTES>(row, byte);
            UNROLL for (u32 i = 0; i < PIECE; i++) quarter.word[w + i] = piece.word[i];
        }
    }
    return quarter;
}

DEVICE Sums mma_half_square(const QuarterRow (&rows)[2], const QuarterRow &column) {
    Sums sums = {};
    UNROLL for (int step = 0; step < STEPS; step++) {
        FragmentA a;
        FragmentB b;
        UNROLL for (int w = 0; w < FRAGMENT_A_WORDS; w++) a.word[w] = rows[w % 2].word[step * FRAGMENT_B_WORDS + w / 2];
        UNROLL for (int w = 0; w < FRAGMENT_B_WORDS; w++) b.word[w] = column.word[step * FRAGMENT_B_WORDS + w];
        mma(a, b, sums);
    }
    return sums;
}

DEVICE void store_square(const Span &span, u8 *c, u32 product, u32 top, u32 left, u32 lane, const Sums (&halves)[2]) {
    UNROLL for (int y = 0; y < 2; y++) {
        const u32 row = top + row_in_square<INTERLEAVE_M>(y, lane / 4);
        // The lane's four sums in this row, from left to right. The third is `pair_stride` columns after the first.
        const Sum *one = halves[0].value + 2 * y, *other = halves[1].value + 2 * y;
        const Sum sums[4] = {one[0], INTERLEAVE_N == 1 ? other[0] : one[1],
                             INTERLEAVE_N == 1 ? one[1] : other[0], other[1]};
        const u32 column = left + row_in_square<INTERLEAVE_N>(0, lane % 4 * 2), pair_stride = MAX(INTERLEAVE_N, 2);
        if constexpr (DIRECT) {
            struct alignas(4 * RESULT_BYTES) Results4 { Results2 first, second; };
            u8 *to = c + span.aligned + (span.start + (product * M + row) * C_ROW_BYTES + column * RESULT_BYTES);
            if (row < M && column < N) *(Results4 *)to = {to_result(sums[0], sums[1]), to_result(sums[2], sums[3])};
        } else if constexpr (N % 2 == 0) {
            UNROLL for (int i = 0; i < 2; i++)
                store_sum_pair(span, product, row, column + i * pair_stride, sums[2 * i], sums[2 * i + 1]);
        } else {
            UNROLL for (int i = 0; i < 4; i++)
                store_sum(span, product, row, column + i / 2 * pair_stride + i % 2, sums[i]);
        }
    }
}

// The second bound caps a thread's registers to fit more blocks on a compute unit. For a few shapes in f16, the cap
// costs a spill of up to 24 bytes.
extern "C" __global__ void __launch_bounds__(256, 5 - MAX_HEIGHT)
patch(const u8 *a, const u8 *b, u8 *c, u32 batch, u32 size, u32 b_chunk, u32 c_chunk) {
    const Group group = group_of(batch, size, b_chunk, c_chunk);
    load_group(group, a, b);
    const u32 lane = (u32)thread_x() % WAVE, items = group.count * PATCHES_M * PATCHES_N;
    _Pragma("unroll 1") for (u32 item = (u32)thread_x() / WAVE; item < items; item += blockDim.x / WAVE) {
        const u32 product = item / (PATCHES_M * PATCHES_N);
        const u32 top = item / PATCHES_N % PATCHES_M * HEIGHT * SQUARE, left = item % PATCHES_N * WIDTH * SQUARE;
        QuarterRow rows[HEIGHT][2];
        UNROLL for (int i = 0; i < 2 * HEIGHT; i++) {
            const u32 row = top + i / 2 * SQUARE + row_in_square<INTERLEAVE_M>(i % 2, lane / 4);
            rows[i / 2][i % 2] = load_quarter_row(row_at<M>(group.a, product, row), lane);
        }
        UNROLL for (int x = 0; x < WIDTH; x++) {
            Sums sums[HEIGHT][2];
            UNROLL for (int half = 0; half < 2; half++) {
                const u32 row = left + x * SQUARE + row_in_square<INTERLEAVE_N>(half, lane / 4);
                const QuarterRow column = load_quarter_row(row_at<N>(group.b, product, row), lane);
                UNROLL for (int y = 0; y < HEIGHT; y++) sums[y][half] = mma_half_square(rows[y], column);
            }
            UNROLL for (int y = 0; y < HEIGHT; y++) {
                store_square(group.c, c, product, top + y * SQUARE, left + x * SQUARE, lane, sums[y]);
            }
        }
    }
    if (!DIRECT) store_group(group, c);
}
