// The operation for skinny.cu in f16, which takes eight columns at a time.
//
// A lane multiplies its groups' scales into their weights. The four lanes of a row may then hold different groups,
// since mma.sync does not care about the order along k so long as the activations are in the same order.
//
// A slice of activations is a padded row of 64 values for each column and t. Activations that are not f16 already
// are scaled by a power of two for each slice and column, so that they keep their range.
#include "matrix.h"
#include "../half_weights.h"

constexpr int COLUMN_TILES = COLUMNS / MATRIX_N;
constexpr bool X_SCALED = X_ELEMENT != FLOAT16;
constexpr int X_PITCH = 144, X_SCALES_AT = 4 * COLUMNS * X_PITCH, X_SLICE_BYTES = X_SCALES_AT + X_SCALED * 4 * COLUMNS;

constexpr int X_INTERLEAVE = 0;

struct Sums { FloatSums tile[COLUMN_TILES]; };

DEVICE void prepare_operation() {}

DEVICE void store_activations(u8 *slice, u32 column, const RawActivations &raw, u32 lane, bool wanted) {
    Words4 halves = {{raw.word[0], raw.word[1], raw.word[2], raw.word[3]}};
    if (X_SCALED) {
        // The largest value comes to lie between 2^14 and 2^15.
        const u32 largest = __reduce_max_sync(~0u, float_as_uint(largest_magnitude(raw)));
        const u32 exponent = MAX(largest & 0x7f800000, 15u << 23);
        const float factor = uint_as_float((268u << 23) - exponent);
        UNROLL for (int i = 0; i < 4; i++)
            halves.word[i] = pack_halves(activation(raw, 2 * i) * factor, activation(raw, 2 * i + 1) * factor);
        if (wanted && lane == 0) ((u32 *)(slice + X_SCALES_AT))[column] = exponent - (14u << 23);
    }
    if (wanted) ((Words4 *)(slice + (4 * column + lane / 8) * X_PITCH))[lane % 8] = halves;
}

DEVICE void multiply(Sums &sums, const LaneWeights &weights, u32 slice_index, u32 lane) {
    const u8 *const slice = x_slice(slice_index);
    Sums unscaled = X_SCALED ? Sums{} : sums;
    UNROLL for (int step = 0; step < 8; step++) {
        Words4 x[COLUMN_TILES];
        UNROLL for (int c = 0; c < COLUMN_TILES; c++)
            x[c] = *(const Words4 *)(slice + (WAVE * c + lane) * X_PITCH + 16 * step);
        UNROLL for (int half = 0; half < 2; half++) {
            FragmentA a;
            UNROLL for (int i = 0; i < 4; i++)
                a.word[i] = weight_pair(to_halves(weights.group[step / 4][i % 2], true), step % 4 * 2 + half, i / 2);
            UNROLL for (int c = 0; c < COLUMN_TILES; c++)
                mma(a, {{x[c].word[2 * half], x[c].word[2 * half + 1]}}, unscaled.tile[c]);
        }
    }
    if (!X_SCALED) {
        sums = unscaled;
        return;
    }
    UNROLL for (int c = 0; c < COLUMN_TILES; c++) {
        const Floats2 scales = ((const Floats2 *)(slice + X_SCALES_AT))[4 * c + lane % 4];
        UNROLL for (int i = 0; i < 4; i++)
            sums.tile[c].value[i] += unscaled.tile[c].value[i] * (i % 2 ? scales.y : scales.x);
    }
}

// The sums lie as the lanes hold them.
constexpr u32 SUM_WIDTH = 4, SUMS_BYTES = COLUMN_TILES * WAVE * sizeof(FloatSums);

struct alignas(4 * SUM_WIDTH) StoredSums { float value[SUM_WIDTH]; };

DEVICE u32 row_of_sum(u32 at, int i) { return sum_row(at % WAVE, i); }
DEVICE u32 column_of_sum(u32 at, int i) { return at / WAVE * MATRIX_N + sum_column(at % WAVE, i); }

template <class Store> DEVICE void store_sums(const Sums &sums, u32 lane, Store store) {
    UNROLL for (int c = 0; c < COLUMN_TILES; c++) {
        const float *values = sums.tile[c].value;
        store(c * WAVE + lane, {{values[0], values[1], values[2], values[3]}});
    }
}
