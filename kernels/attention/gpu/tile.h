// The method without matrix cores (see attend.cu), on any GPU. It multiplies pairs of f16 into f32.
// Sixteen lanes share a set of rows. Each has every 16th key of a step, and four in every 64 of the columns.
// The keys' weights pass from one product to the other through shared memory.
#include "ring.h"

constexpr int PARTS = 1, ROW_LANES = 16, ROW_STRIDE = 1, TEAMS = THREADS / ROW_LANES;
constexpr int LANE_ROWS = TILE_ROWS / TEAMS, LANE_COLUMNS = HEAD / ROW_LANES, LANE_KEYS = TILE_KEYS / ROW_LANES;
static_assert(TILE_ROWS % TEAMS == 0 && TEAMS % 8 == 0 && TILE_KEYS % ROW_LANES == 0, "the lanes must divide the tile");

// Unless told that one block on a compute unit will do, ptxas spills a little to fit one more.
#define BOUNDS THREADS, 1

typedef PlainSums<LANE_ROWS, LANE_COLUMNS> Sums;

struct Tiles {
    Stage stages[STAGES];
    Words4 queries[TILE_ROWS * CHUNKS];
    Words4 weights[TILE_ROWS][TILE_KEYS / 8];
};

DEVICE u32 part_of() { return 0; }
DEVICE u32 row_of(int r) { return thread() / ROW_LANES + r * TEAMS; }
DEVICE u32 column_of(int c) { return c / 4 * 64 + thread() % ROW_LANES * 4 + c % 4; }
DEVICE u32 key_of(int c) { return thread() % ROW_LANES + c * ROW_LANES; }

DEVICE void score(const Words4 *queries, const Words4 *keys, float (&scores)[LANE_ROWS][LANE_KEYS]) {
    _Pragma("unroll 2") for (int chunk = 0; chunk < CHUNKS; chunk++) {
        Words4 own[LANE_KEYS];
        UNROLL for (int c = 0; c < LANE_KEYS; c++) own[c] = keys[swizzled(key_of(0), chunk) + c * ROW_LANES * CHUNKS];
        UNROLL for (int r = 0; r < LANE_ROWS; r++) {
            const Words4 query = queries[swizzled(row_of(0), chunk) + r * TEAMS * CHUNKS];
            UNROLL for (int w = 0; w < 4; w++) {
                UNROLL for (int c = 0; c < LANE_KEYS; c++) {
                    scores[r][c] = dot2(query.word[w], own[c].word[w], scores[r][c]);
                }
            }
        }
    }
}

DEVICE void add_values(const Tiles &tiles, const Words4 *values, Sums &sums) {
    _Pragma("unroll 1") for (int eight = 0; eight < TILE_KEYS / 8; eight++) {
        Words4 weights[LANE_ROWS];
        UNROLL for (int r = 0; r < LANE_ROWS; r++) weights[r] = tiles.weights[row_of(r)][eight];
        UNROLL for (int w = 0; w < 4; w++) {
            UNROLL for (int span = 0; span < HEAD / 64; span++) {
                u32 pairs[4];
                load_value_pairs(values + eight * 8 * CHUNKS, 2 * w, span, pairs);
                UNROLL for (int r = 0; r < LANE_ROWS; r++) {
                    float *four = sums.value[r] + 4 * span;
                    UNROLL for (int c = 0; c < 4; c++) four[c] = dot2(weights[r].word[w], pairs[c], four[c]);
                }
            }
        }
    }
}

DEVICE void accumulate(const Block &block, Tiles &tiles, Sums &sums, Weight (&weights)[LANE_ROWS]) {
    copy_queries(block, tiles.queries);
    Ring ring(block, tiles.stages);
    for (int step = block.first_step; step < block.end_step; step++) {
        float scores[LANE_ROWS][LANE_KEYS] = {};
        score(tiles.queries, ring.keys(step), scores);
        mask<row_of, key_of>(block, step, scores);
        weigh<ROW_LANES, ROW_STRIDE>(scores, weights, sums);
        UNROLL for (int r = 0; r < LANE_ROWS; r++) {
            u16 *row = (u16 *)tiles.weights[row_of(r)];
            UNROLL for (int c = 0; c < LANE_KEYS; c++) row[key_of(c)] = float_to_half(scores[r][c]);
        }
        add_values(tiles, ring.values(step), sums);
    }
    ring.drain();
}
