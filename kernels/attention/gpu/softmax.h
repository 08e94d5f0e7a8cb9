// The online softmax.
//
// A row's `row_max` may lag behind its true maximum by up to RESCALE_THRESHOLD. Most steps then need one wave vote, and
// neither a reduction nor a rescale. The threshold is FlashAttention-4's idea.
#ifndef SOFTMAX_H
#define SOFTMAX_H
#include "block.h"
#include "reduce.h"

// log2(e) / sqrt(HEAD)
constexpr float SCORE_SCALE = 1.44269504f * (HEAD == 64 ? 0.125f : HEAD == 128 ? 0.0883883476f : 0.0625f);
constexpr float MASKED_SCORE = 1000 * MIN_SCORE;
constexpr float RESCALE_THRESHOLD = SUM_BITS == 16 ? 1 : 4;
// Sums in f16 are also scaled down when a lane's row_sum exceeds this, so that many equal scores cannot overflow them.
constexpr float MAX_F16_ROW_SUM = 8;

DEVICE bool wave_any(bool condition) {
#if defined(__CUDACC__)
    return __any_sync(~0u, condition);
#elif WAVE == 64
    return __builtin_amdgcn_ballot_w64(condition) != 0;
#else
    return __builtin_amdgcn_ballot_w32(condition) != 0;
#endif
}

// Masks the scores of keys that a row may not see. `row_of` and `key_of` give a score's position in the tile.
template <u32 row_of(int), u32 key_of(int), int ROWS, int KEYS>
DEVICE void apply_mask(const Block &block, int step, float (&scores)[ROWS][KEYS]) {
    if (step < block.first_masked) return;
    UNROLL for (int r = 0; r < ROWS; r++) {
        const int visible = block.visible_keys(row_of(r)) - step * TILE_KEYS - (int)key_of(0);
        UNROLL for (int c = 0; c < KEYS; c++) {
            if ((int)(key_of(c) - key_of(0)) >= visible) scores[r][c] = MASKED_SCORE;
        }
    }
}

// Turns scores into unnormalised probabilities. LANES lanes, STRIDE apart, hold a row's scores. They share one row_max,
// and each keeps its own part of row_sum.
template <int LANES, int STRIDE, int ROWS, int KEYS, class Sums>
DEVICE void online_softmax(float (&scores)[ROWS][KEYS], SoftmaxState (&states)[ROWS], Sums &sums) {
    float tile_max[ROWS];
    bool needs_rescale = false;
    UNROLL for (int r = 0; r < ROWS; r++) {
        tile_max[r] = scores[r][0];
        UNROLL for (int c = 1; c < KEYS; c++) tile_max[r] = math::fmax(tile_max[r], scores[r][c]);
        tile_max[r] *= SCORE_SCALE;
        if (SUM_BITS == 16 && states[r].row_sum > MAX_F16_ROW_SUM) {
            tile_max[r] = math::fmax(tile_max[r], states[r].row_max + 2 * RESCALE_THRESHOLD);
        }
        needs_rescale |= tile_max[r] > states[r].row_max + RESCALE_THRESHOLD;
    }
    if (wave_any(needs_rescale)) {
        UNROLL for (int r = 0; r < ROWS; r++) {
            float row_max = math::fmax(tile_max[r], states[r].row_max);
            REDUCE_MAX(row_max, LANES, STRIDE)
            const float factor = math::exp2(states[r].row_max - row_max);
            states[r] = {row_max, states[r].row_sum * factor};
            sums.scale(r, factor);
        }
    }
    UNROLL for (int r = 0; r < ROWS; r++) {
        UNROLL for (int c = 0; c < KEYS; c++) {
            scores[r][c] = math::exp2(scores[r][c] * SCORE_SCALE - states[r].row_max);
            states[r].row_sum += scores[r][c];
        }
    }
}

template <int ROWS, int COLUMNS> struct RegisterSums {
    float value[ROWS][COLUMNS];

    DEVICE_MEMBER void scale(int r, float factor) { UNROLL for (int c = 0; c < COLUMNS; c++) value[r][c] *= factor; }
    DEVICE_MEMBER float at(int r, int c) const { return value[r][c]; }
};

#endif
