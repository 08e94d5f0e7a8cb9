// The operation for skinny.cu in int8, which is the cheaper for up to about four columns.
//
// The four lanes of a row hold groups with different scales, so their products must not be added. The activations are
// therefore a block-diagonal operand: its columns 2 t and 2 t + 1 hold two columns of x at lane t's part of k, and
// zeros elsewhere. Each lane then receives the dot products of its own groups.
//
// A slice of a column of activations is 256 bytes, and then the scale and the sums of each group.
#include "../tile_mma.h"

constexpr int X_COLUMN_BYTES = 256 + 8 * 8 + 16, X_SLICE_BYTES = X_COLUMNS * X_COLUMN_BYTES;

#ifndef Q_FACTOR
#define Q_FACTOR 1
#endif
#ifndef Q_INTERLEAVE
#define Q_INTERLEAVE 0
#endif
#ifndef Q_DIFFERENCE
#define Q_DIFFERENCE 0
#endif
constexpr int X_INTERLEAVE = Q_INTERLEAVE;

struct Sums { float value[COLUMNS][2]; };

// A barrier must follow before the first multiply().
DEVICE void prepare_operation() {
    static_assert((COLUMNS - 1) / 2 * 2 * X_COLUMN_BYTES + 64 <= ZEROS_BYTES, "the zeros stand in for any pair");
    for (int at = thread_x(); at < ZEROS_BYTES / 16; at += blockDim.x) shared_memory[ZEROS_AT / 16 + at] = {};
}

// Four lanes hold a group, and the first two its first half.
DEVICE void store_activations(u8 *slice, int column, const RawActivations &raw, u32 lane, bool wanted) {
    float largest = largest_magnitude(raw), inverse;
    UNROLL for (int mask = 1; mask < 4; mask *= 2) largest = fmaxf(largest, shuffle_xor(largest, mask));
    const float scale = fmaxf(largest * (1.f / 127), 1e-37f);
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(scale));
    u32 bytes[2];
    UNROLL for (int i = 0; i < 2; i++) {
        // Adding 1.5 * 2^23 rounds a value to an integer in the low bits.
        u32 rounded[4];
        UNROLL for (int j = 0; j < 4; j++) {
            const float value = activation(raw, X_INTERLEAVE ? 2 * i + j / 2 + j % 2 * 4 : 4 * i + j);
            rounded[j] = float_as_uint(fmaf(value, inverse, 12582912.f));
        }
        bytes[i] = byte_perm(byte_perm(rounded[0], rounded[1], 0x40), byte_perm(rounded[2], rounded[3], 0x40), 0x5410);
    }
    float extra = 0;
    if (HAS_OFFSETS) {
        int first = dot4(bytes[0], LOW_BITS, dot4(bytes[1], LOW_BITS, 0));
        first += __shfl_xor_sync(~0u, first, 1);
        const int second = __shfl_xor_sync(~0u, first, 2);
        extra = activation_extra(scale, first, second);
    }
    if (!wanted) return;
    u8 *const to = slice + column * X_COLUMN_BYTES;
    if constexpr (X_INTERLEAVE != 0) {
        UNROLL for (int i = 0; i < 2; i++)
            ((u32 *)to)[interleaved_word(lane, X_INTERLEAVE) + i * X_INTERLEAVE] = bytes[i];
    } else {
        ((u64 *)to)[lane] = bytes[0] | (u64)bytes[1] << 32;
    }
    if (lane % 4 == 0) ((Floats2 *)(to + 256))[lane / 4] = {scale, extra};
}

// Multiplies words i and i + 1 of two rows. With Q_DIFFERENCE, the matrix cores have time for a second product, and the
// integer units have none for a subtraction.
DEVICE void multiply_words(int (&dots)[2][OP_SUMS], const Group (&rows)[2], const u32 *x, int i) {
    UNROLL for (int term = 0; term <= Q_DIFFERENCE; term++) {
        const u32 *const top = rows[0].q + 8 * term + i, *const bottom = rows[1].q + 8 * term + i;
        mma({{top[0], bottom[0], top[1], bottom[1]}}, {{x[i], x[i + 1]}}, dots[term]);
    }
}

DEVICE void multiply(Sums &sums, const LaneWeights &weights, u32 slice_index, u32 lane) {
    const int t = lane % 4, odd = lane / 4 % 2;
    const bool on_diagonal = lane / 8 == t && odd < X_COLUMNS;
    const u32 first = on_diagonal ? X_AT + odd * X_COLUMN_BYTES + 64 * t : ZEROS_AT;
    const u8 *const x = shared_pointer(first + slice_index * (on_diagonal * X_SLICE_BYTES));
    const u8 *const slice = x_slice(slice_index);
    UNROLL for (int pair = 0; pair < COLUMNS; pair += 2) {
        UNROLL for (int j = 0; j < 2; j++) {
            u32 q[8];
            load_aligned_words(q, x + pair * X_COLUMN_BYTES + 32 * j, 8);
            // By half of the group, and then by term of the difference.
            int dots[2][2][OP_SUMS] = {};
            UNROLL for (int i = 0; i < 8; i += 2)
                multiply_words(dots[SCALING == TWO_SCALES ? i / 4 : 0], weights.group[j], q, i);
            UNROLL for (int c = pair; c < MIN(pair + 2, X_COLUMNS); c++) {
                const Floats4 both = ((const Floats4 *)(slice + c * X_COLUMN_BYTES + 256))[t];
                const float x_scale = both.value[2 * j], x_extra = both.value[2 * j + 1];
                UNROLL for (int half = 0; half < 2; half++) {
                    if (FOLDED && half != c) continue;
                    float &sum = FOLDED ? sums.value[0][0] : sums.value[c][half];
                    const Group &group = weights.group[j][half];
                    const int at = 2 * half + c % 2;
                    const int first = dots[0][0][at] - dots[0][1][at], second = dots[1][0][at] - dots[1][1][at];
                    sum = add_scaled(sum, first, second, group.scale, group.extra, x_scale, x_extra);
                }
            }
        }
    }
}

// The sums lie by column and then row.
constexpr u32 SUM_WIDTH = 1, SUMS_BYTES = 4 * COLUMNS * TILE_ROWS;

struct alignas(4 * SUM_WIDTH) StoredSums { float value[SUM_WIDTH]; };

DEVICE u32 row_of_sum(u32 at, int) { return at % TILE_ROWS; }
DEVICE u32 column_of_sum(u32 at, int) { return at / TILE_ROWS; }

template <class Store> DEVICE void store_sums(const Sums &sums, u32 lane, Store store) {
    UNROLL for (int i = 0; i < COLUMNS * TILE_ROWS / 8; i++) {
        float total = sums.value[i / 2][i % 2];
        UNROLL for (int mask = 1; mask < 4; mask *= 2) total += shuffle_xor(total, mask);
        if (lane % 4 == 0) store(8 * i + lane / 4, {{total * (1.f / Q_FACTOR)}});
    }
}
