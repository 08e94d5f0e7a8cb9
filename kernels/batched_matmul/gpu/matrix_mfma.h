// Any square MFMA on int8 or f16, with the interface of kernels/matrix.h.
//
// Tile:  BUILTIN computes BLOCKS independent products of SIZE x SIZE x DEPTH. All four come from the arch catalogue.
// Lanes: lane l holds row l % SIZE of a and of b, in block l / SIZE % BLOCKS. Any further lanes divide k.
// Archs: CDNA1 to CDNA4.
//
// The instruction is given b first, so a lane's sums are in its row of a, in runs of four columns:
//
//   SIZE   block of sum i   column of sum i
//   4      l / 4            i
//   16     i / 4            l / 16 * 4 + i % 4
//   32     i / 16           i / 4 % 4 * 8 + l / 32 * 4 + i % 4
static_assert(WAVE == 64, "MFMA needs waves of 64");

constexpr int MATRIX_M = SIZE, MATRIX_N = SIZE, MATRIX_K = DEPTH, MATRIX_SUMS = BLOCKS * SIZE * SIZE / WAVE;
constexpr int LANE_DEPTH = BLOCKS * SIZE * DEPTH / WAVE;
constexpr int FRAGMENT_A_WORDS = LANE_DEPTH * INPUT_BYTES / 4, FRAGMENT_B_WORDS = FRAGMENT_A_WORDS;

DEVICE int operand_block(int lane) { return lane / SIZE % BLOCKS; }
DEVICE int a_row(int lane, int) { return lane % SIZE; }
DEVICE int a_k(int lane, int w) { return lane / (SIZE * BLOCKS) * LANE_DEPTH + 4 / INPUT_BYTES * w; }
DEVICE int b_column(int lane, int w) { return a_row(lane, w); }
DEVICE int b_k(int lane, int w) { return a_k(lane, w); }

DEVICE int sum_block(int lane, int i) { return SIZE == 4 ? lane / 4 : SIZE == 16 ? i / 4 : i / 16; }
DEVICE int sum_row(int lane, int) { return lane % SIZE; }
DEVICE int sum_column(int lane, int i) {
    return i % 4 + (SIZE == 4 ? 0 : lane / SIZE * 4) + (SIZE == 32 ? i / 4 % 4 * 8 : 0);
}

struct FragmentA { u32 word[FRAGMENT_A_WORDS]; };
typedef FragmentA FragmentB;
typedef struct { Sum value[MATRIX_SUMS]; } IntSums, FloatSums;

#if !INT8
typedef Halves<LANE_DEPTH> Operand;
#elif BLOCKS * SIZE * DEPTH == 4 * WAVE
typedef int Operand;
#elif BLOCKS * SIZE * DEPTH == 8 * WAVE
typedef long Operand;
#else
typedef int Operand __attribute__((ext_vector_type(FRAGMENT_A_WORDS)));
#endif

template <class Sums> DEVICE void mma(const FragmentA &a, const FragmentB &b, Sums &sums) {
    typedef Sum Vector __attribute__((ext_vector_type(MATRIX_SUMS)));
    const Operand first = __builtin_bit_cast(Operand, b), second = __builtin_bit_cast(Operand, a);
    sums = __builtin_bit_cast(Sums, BUILTIN(first, second, __builtin_bit_cast(Vector, sums), 0, 0, 0));
}
