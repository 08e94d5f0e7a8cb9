// Products of more than 16 rows and columns with mma.sync: NVIDIA from sm_75.
//
// These are bound by reads of shared memory, so a wave takes a patch of HEIGHT x WIDTH squares of 16 x 16, which reads
// fewer rows than a strip of the same area. INSTRUCTION is a header with the interface of kernels/matrix.h.
//
// The order of a sum's terms is free as long as a and b agree. So each of the four lanes that share a row takes a
// whole quarter of it, in loads as wide as its alignment allows.
//
// With DIRECT, which needs N to be a multiple of 4, the sums go to global memory without being staged.
#include "group.h"
#include INSTRUCTION

#if INT8
typedef IntSums Sums;
#else
typedef FloatSums Sums;
#endif

constexpr int SQUARE = 16, SQUARES_M = CEIL_DIV(M, SQUARE), SQUARES_N = CEIL_DIV(N, SQUARE);
constexpr int HEIGHT = SQUARES_M % MOST_HEIGHT ? 1 : MOST_HEIGHT, WIDTH = SQUARES_N % 2 ? SQUARES_N : 2;
constexpr int DOWN = SQUARES_M / HEIGHT, ACROSS = SQUARES_N / WIDTH;
constexpr int STEPS = CEIL_DIV(K, MATRIX_K), WORDS = STEPS * MATRIX_B_WORDS;

// The instruction takes a square's rows in two halves of eight, and any eight will do: the halves alternate in runs.
// Every other row starts in a different bank where consecutive rows of an odd number of f16 would not. Runs shorter
// than 4 also give a lane four neighbouring columns.
constexpr bool ODD_ROWS = ROW_BYTES % 4 == 2 && STEPS == 4;
constexpr int RUN_N = ODD_ROWS ? 1 : DIRECT ? 2 : 8, RUN_M = ODD_ROWS || C_ROW_BYTES % 4 ? 1 : 8;
template <int RUN> DEVICE u32 in_square(int half, u32 i) { return (i / RUN * 2 + half) * RUN + i % RUN; }

struct Quarter { u32 word[WORDS]; };

DEVICE Quarter quarter_of(u32 row, u32 lane) {
    constexpr u32 BYTES = 4 * WORDS, PIECE = (ROW_BYTES | BYTES) % 16 == 0 ? 4 : (ROW_BYTES | BYTES) % 8 == 0 ? 2 : 1;
    struct alignas(4 * PIECE) Piece { u32 word[PIECE]; };
    Quarter quarter;
    UNROLL for (u32 w = 0; w < WORDS; w += PIECE) {
        const u32 byte = lane % 4 * BYTES + 4 * w;
        const bool inside_in_all_lanes = 3 * BYTES + 4 * (w + PIECE) <= ROW_BYTES;
        if constexpr (PIECE == 1) {
            quarter.word[w] = inside_in_all_lanes ? word_at(row, byte) : padded_word_at(row, byte);
        } else {
            Piece piece = {};
            if (inside_in_all_lanes || byte < ROW_BYTES) piece = *(const Piece *)in_row<ROW_BYTES>(row, byte);
            UNROLL for (u32 i = 0; i < PIECE; i++) quarter.word[w + i] = piece.word[i];
        }
    }
    return quarter;
}

DEVICE Sums half_square(const Quarter (&rows)[2], const Quarter &column) {
    Sums sums = {};
    UNROLL for (int step = 0; step < STEPS; step++) {
        MatrixA a;
        MatrixB b;
        UNROLL for (int w = 0; w < MATRIX_A_WORDS; w++) a.word[w] = rows[w % 2].word[step * MATRIX_B_WORDS + w / 2];
        UNROLL for (int w = 0; w < MATRIX_B_WORDS; w++) b.word[w] = column.word[step * MATRIX_B_WORDS + w];
        multiply(a, b, sums);
    }
    return sums;
}

DEVICE void put_square(const Run &run, u8 *c, u32 product, u32 top, u32 left, u32 lane, const Sums (&halves)[2]) {
    UNROLL for (int y = 0; y < 2; y++) {
        const u32 row = top + in_square<RUN_M>(y, lane / 4);
        // The lane's four sums in this row, from left to right, and the columns of the first and the third.
        const Sum *one = halves[0].value + 2 * y, *other = halves[1].value + 2 * y;
        const Sum sums[4] = {one[0], RUN_N == 1 ? other[0] : one[1], RUN_N == 1 ? one[1] : other[0], other[1]};
        const u32 column = left + in_square<RUN_N>(0, lane % 4 * 2), apart = MAX(RUN_N, 2);
        if constexpr (DIRECT) {
            struct alignas(4 * RESULT_BYTES) Results4 { Results2 first, second; };
            u8 *to = c + run.aligned + (run.start + (product * M + row) * C_ROW_BYTES + column * RESULT_BYTES);
            if (row < M && column < N) *(Results4 *)to = {narrow(sums[0], sums[1]), narrow(sums[2], sums[3])};
        } else if constexpr (N % 2 == 0) {
            UNROLL for (int i = 0; i < 2; i++) put_sums(run, product, row, column + i * apart, sums[2 * i], sums[2 * i + 1]);
        } else {
            UNROLL for (int i = 0; i < 4; i++) put_sum(run, product, row, column + i / 2 * apart + i % 2, sums[i]);
        }
    }
}

// The second bound leaves a thread just the registers that its patch needs.
extern "C" __global__ void __launch_bounds__(256, 5 - MOST_HEIGHT)
patch(const u8 *a, const u8 *b, u8 *c, u32 batch, u32 size, u32 b_line, u32 c_line) {
    const Group group = group_of(batch, size, b_line, c_line);
    load_group(group, a, b);
    const u32 lane = (u32)thread_x() % WAVE, items = group.count * DOWN * ACROSS;
    _Pragma("unroll 1") for (u32 item = (u32)thread_x() / WAVE; item < items; item += blockDim.x / WAVE) {
        const u32 product = item / (DOWN * ACROSS);
        const u32 top = item / ACROSS % DOWN * HEIGHT * SQUARE, left = item % ACROSS * WIDTH * SQUARE;
        Quarter rows[HEIGHT][2];
        UNROLL for (int i = 0; i < 2 * HEIGHT; i++) {
            const u32 row = top + i / 2 * SQUARE + in_square<RUN_M>(i % 2, lane / 4);
            rows[i / 2][i % 2] = quarter_of(row_at<M>(group.a, product, row), lane);
        }
        UNROLL for (int x = 0; x < WIDTH; x++) {
            Sums sums[HEIGHT][2];
            UNROLL for (int half = 0; half < 2; half++) {
                const u32 row = left + x * SQUARE + in_square<RUN_N>(half, lane / 4);
                const Quarter column = quarter_of(row_at<N>(group.b, product, row), lane);
                UNROLL for (int y = 0; y < HEIGHT; y++) sums[y][half] = half_square(rows[y], column);
            }
            UNROLL for (int y = 0; y < HEIGHT; y++) {
                put_square(group.c, c, product, top + y * SQUARE, left + x * SQUARE, lane, sums[y]);
            }
        }
    }
    if (!DIRECT) store_group(group, c);
}
