// Tiled attention without matrix cores (a method for attend.cu). It multiplies pairs of f16 and accumulates in f32.
//
// Tile:  TILE_ROWS x TILE_KEYS. The probabilities pass from the first product to the second through shared memory.
// Lanes: 16 lanes share LANE_ROWS rows. Each takes every 16th key of a step, and 4 of every 64 output columns.
// Archs: any GPU.
#include "pipeline.h"

constexpr int PARTS = 1, ROW_LANES = 16, ROW_STRIDE = 1, ROW_GROUPS = THREADS / ROW_LANES;
constexpr int LANE_ROWS = TILE_ROWS / ROW_GROUPS, LANE_COLUMNS = HEAD / ROW_LANES, LANE_KEYS = TILE_KEYS / ROW_LANES;
static_assert(TILE_ROWS % ROW_GROUPS == 0 && ROW_GROUPS % 8 == 0 && TILE_KEYS % ROW_LANES == 0,
    "the lanes must divide the tile");

// Without the second bound, ptxas spills a few registers to fit one more block on a compute unit.
#define LAUNCH_BOUNDS THREADS, 1

typedef RegisterSums<LANE_ROWS, LANE_COLUMNS> Sums;

struct Tiles {
    Stage stages[STAGES];
    Words4 queries[TILE_ROWS * CHUNKS];
    Words4 probabilities[TILE_ROWS][TILE_KEYS / 8];
};

DEVICE u32 part_of() { return 0; }
DEVICE u32 row_of(int r) { return thread() / ROW_LANES + r * ROW_GROUPS; }
DEVICE u32 column_of(int c) { return c / 4 * 64 + thread() % ROW_LANES * 4 + c % 4; }
DEVICE u32 key_of(int c) { return thread() % ROW_LANES + c * ROW_LANES; }

DEVICE void compute_scores(const Words4 *queries, const Words4 *keys, float (&scores)[LANE_ROWS][LANE_KEYS]) {
    _Pragma("unroll 2") for (int chunk = 0; chunk < CHUNKS; chunk++) {
        Words4 own[LANE_KEYS];
        UNROLL for (int c = 0; c < LANE_KEYS; c++) own[c] = keys[swizzled(key_of(0), chunk) + c * ROW_LANES * CHUNKS];
        UNROLL for (int r = 0; r < LANE_ROWS; r++) {
            const Words4 query = queries[swizzled(row_of(0), chunk) + r * ROW_GROUPS * CHUNKS];
            UNROLL for (int w = 0; w < 4; w++) {
                UNROLL for (int c = 0; c < LANE_KEYS; c++) {
                    scores[r][c] = dot2(query.word[w], own[c].word[w], scores[r][c]);
                }
            }
        }
    }
}

DEVICE void add_values(const Tiles &tiles, const Words4 *values, Sums &sums) {
    _Pragma("unroll 1") for (int key_block = 0; key_block < TILE_KEYS / 8; key_block++) {
        Words4 probabilities[LANE_ROWS];
        UNROLL for (int r = 0; r < LANE_ROWS; r++) probabilities[r] = tiles.probabilities[row_of(r)][key_block];
        UNROLL for (int w = 0; w < 4; w++) {
            UNROLL for (int span = 0; span < HEAD / 64; span++) {
                u32 pairs[4];
                load_value_pairs(values + key_block * 8 * CHUNKS, 2 * w, span, pairs);
                UNROLL for (int r = 0; r < LANE_ROWS; r++) {
                    float *four = sums.value[r] + 4 * span;
                    UNROLL for (int c = 0; c < 4; c++) four[c] = dot2(probabilities[r].word[w], pairs[c], four[c]);
                }
            }
        }
    }
}

DEVICE void accumulate(const Block &block, Tiles &tiles, Sums &sums, SoftmaxState (&states)[LANE_ROWS]) {
    copy_queries(block, tiles.queries);
    KvPipeline pipeline(block, tiles.stages);
    for (int step = block.first_step; step < block.end_step; step++) {
        float scores[LANE_ROWS][LANE_KEYS] = {};
        compute_scores(tiles.queries, pipeline.keys(step), scores);
        apply_mask<row_of, key_of>(block, step, scores);
        online_softmax<ROW_LANES, ROW_STRIDE>(scores, states, sums);
        UNROLL for (int r = 0; r < LANE_ROWS; r++) {
            u16 *row = (u16 *)tiles.probabilities[row_of(r)];
            UNROLL for (int c = 0; c < LANE_KEYS; c++) row[key_of(c)] = float_to_half(scores[r][c]);
        }
        add_values(tiles, pipeline.values(step), sums);
    }
    pipeline.drain();
}
