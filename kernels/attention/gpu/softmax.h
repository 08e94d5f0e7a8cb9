// The running softmax.
//
// A row's reference trails its largest score by up to SLACK, so most steps rescale nothing and exchange nothing
// but one vote. Rescaling only past a threshold is FlashAttention-4's idea.
#ifndef SOFTMAX_H
#define SOFTMAX_H
#include "block.h"

// log2(e) / sqrt(HEAD)
constexpr float SCORE_SCALE = 1.44269504f * (HEAD == 64 ? 0.125f : HEAD == 128 ? 0.0883883476f : 0.0625f);
constexpr float HIDDEN = 1000 * NO_SCORE;
constexpr float SLACK = SUM_BITS == 16 ? 1 : 4;
// Sums in f16 are also scaled down when a lane's total passes this, so that many like keys cannot overflow them.
constexpr float MOST_TOTAL = 8;

DEVICE bool any_lane(bool condition) {
#if defined(__CUDACC__)
    return __any_sync(~0u, condition);
#elif WAVE == 64
    return __builtin_amdgcn_ballot_w64(condition) != 0;
#else
    return __builtin_amdgcn_ballot_w32(condition) != 0;
#endif
}

// Hides what each row may not see of a step's keys. `row_of` and `key_of` place a score in the tile.
template <u32 row_of(int), u32 key_of(int), int ROWS, int KEYS>
DEVICE void mask(const Block &block, int step, float (&scores)[ROWS][KEYS]) {
    if (step < block.first_masked) return;
    UNROLL for (int r = 0; r < ROWS; r++) {
        const int seen = block.keys_seen(row_of(r)) - step * TILE_KEYS - (int)key_of(0);
        UNROLL for (int c = 0; c < KEYS; c++) {
            if ((int)(key_of(c) - key_of(0)) >= seen) scores[r][c] = HIDDEN;
        }
    }
}

// Turns scores into the keys' weights. LANES lanes, STRIDE apart, hold a row's scores: they keep one reference
// and a total each.
template <int LANES, int STRIDE, int ROWS, int KEYS, class Sums>
DEVICE void weigh(float (&scores)[ROWS][KEYS], Weight (&weights)[ROWS], Sums &sums) {
    float peaks[ROWS];
    bool outgrown = false;
    UNROLL for (int r = 0; r < ROWS; r++) {
        peaks[r] = scores[r][0];
        UNROLL for (int c = 1; c < KEYS; c++) peaks[r] = larger(peaks[r], scores[r][c]);
        peaks[r] *= SCORE_SCALE;
        if (SUM_BITS == 16 && weights[r].total > MOST_TOTAL) {
            peaks[r] = larger(peaks[r], weights[r].reference + 2 * SLACK);
        }
        outgrown |= peaks[r] > weights[r].reference + SLACK;
    }
    if (any_lane(outgrown)) {
        UNROLL for (int r = 0; r < ROWS; r++) {
            float reference = larger(peaks[r], weights[r].reference);
            UNROLL for (int lanes = 1; lanes < LANES; lanes *= 2) {
                reference = larger(reference, lane_xor(reference, lanes * STRIDE));
            }
            const float factor = two_to(weights[r].reference - reference);
            weights[r] = {reference, weights[r].total * factor};
            sums.scale(r, factor);
        }
    }
    UNROLL for (int r = 0; r < ROWS; r++) {
        UNROLL for (int c = 0; c < KEYS; c++) {
            scores[r][c] = two_to(scores[r][c] * SCORE_SCALE - weights[r].reference);
            weights[r].total += scores[r][c];
        }
    }
}

template <int ROWS, int COLUMNS> struct PlainSums {
    float value[ROWS][COLUMNS];

    METHOD void scale(int r, float factor) { UNROLL for (int c = 0; c < COLUMNS; c++) value[r][c] *= factor; }
    METHOD float at(int r, int c) const { return value[r][c]; }
};

#endif
