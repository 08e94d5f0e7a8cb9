// Attention on matrix cores (a method for attend.cu).
//
// Tile:  a wave takes WAVE_ROWS rows. If the block has more waves than its rows need, they also divide a step's keys.
// Lanes: the fragment layout of kernels/matrix.h. OPERANDS_HEADER loads the fragments.
// Archs: NVIDIA from sm_75 (mma.sync), CDNA (MFMA), and RDNA from RDNA3 (WMMA).
//
// Scores are accumulated in f32 and stay in registers as the operand of the second product. The output is accumulated
// in SUM_BITS bits. With HOLD_QUERIES, the queries stay in registers too.
#include "matrix.h"
#include "pipeline.h"
#include OPERANDS_HEADER

constexpr int ROW_WAVES = TILE_ROWS / WAVE_ROWS, PARTS = THREADS / WAVE / ROW_WAVES, WAVE_KEYS = TILE_KEYS / PARTS;
static_assert(PARTS * TILE_ROWS == THREADS / WAVE * WAVE_ROWS && WAVE_ROWS % 16 == 0 && TILE_KEYS % (16 * PARTS) == 0,
              "the waves must divide the tile");

// A wave's share, in instruction tiles: BANDS bands of 16 rows, by tiles of MATRIX_N keys or output columns.
constexpr int BANDS = WAVE_ROWS / 16, KEY_TILES = WAVE_KEYS / MATRIX_N, COLUMN_TILES = HEAD / MATRIX_N;
// A lane holds BAND_ROWS rows of a band, and ROW_SUMS sums of each such row in one tile.
constexpr int BAND_ROWS = 16 / MATRIX_N, ROW_SUMS = MATRIX_SUMS / BAND_ROWS, ROW_LANES = MATRIX_N / ROW_SUMS;
constexpr int LANE_ROWS = BANDS * BAND_ROWS, LANE_KEYS = KEY_TILES * ROW_SUMS, LANE_COLUMNS = COLUMN_TILES * ROW_SUMS;
constexpr int LOADS = HEAD / (16 * DEPTHS);

DEVICE u32 lane() { return thread() % WAVE; }
DEVICE u32 part_of() { return PARTS == 1 ? 0 : thread() / WAVE / ROW_WAVES; }
DEVICE u32 wave_row() { return thread() / WAVE % ROW_WAVES * WAVE_ROWS; }
DEVICE u32 row_of(int r) { return wave_row() + r / BAND_ROWS * 16 + sum_row(lane(), r % BAND_ROWS * ROW_SUMS); }
DEVICE u32 column_of(int c) { return value_column(c / ROW_SUMS, sum_column(lane(), c % ROW_SUMS)); }
DEVICE u32 key_of(int c) { return part_of() * WAVE_KEYS + c / ROW_SUMS * MATRIX_N + sum_column(lane(), c % ROW_SUMS); }

struct Sums {
#if SUM_BITS == 16
    HalfSums tiles[BANDS][COLUMN_TILES];

    DEVICE_MEMBER void scale(int r, float factor) {
        constexpr int WORDS = ROW_SUMS / HALF_SUMS_IN_WORD;
        const u32 factors = pack_halves(factor, factor);
        UNROLL for (int i = 0; i < COLUMN_TILES * WORDS; i++) {
            u32 &word = tiles[r / BAND_ROWS][i / WORDS].word[r % BAND_ROWS * WORDS + i % WORDS];
            word = mul_half2(word, factors);
        }
    }
#else
    FloatSums tiles[BANDS][COLUMN_TILES];

    DEVICE_MEMBER void scale(int r, float factor) {
        UNROLL for (int c = 0; c < LANE_COLUMNS; c++) {
            tiles[r / BAND_ROWS][c / ROW_SUMS].value[r % BAND_ROWS * ROW_SUMS + c % ROW_SUMS] *= factor;
        }
    }
#endif

    DEVICE_MEMBER float at(int r, int c) const {
        return sum_at(tiles[r / BAND_ROWS][c / ROW_SUMS], r % BAND_ROWS * ROW_SUMS + c % ROW_SUMS);
    }
};

struct Tiles {
    Stage stages[STAGES];
#if !HOLD_QUERIES
    Words4 queries[TILE_ROWS * CHUNKS];
#endif
};

#if HOLD_QUERIES
struct Queries {
    QueryOperands held[BANDS][LOADS];

    DEVICE_MEMBER Queries(const Block &block, Tiles &) {
        UNROLL for (int band = 0; band < BANDS; band++) load_queries_global(block, wave_row() + 16 * band, held[band]);
    }
    DEVICE_MEMBER QueryOperands at(int band, int load) const { return held[band][load]; }
};
#else
struct Queries {
    const Words4 *rows;

    DEVICE_MEMBER Queries(const Block &block, Tiles &tiles) : rows(tiles.queries + wave_row() * CHUNKS) {
        copy_queries(block, tiles.queries);
    }
    DEVICE_MEMBER QueryOperands at(int band, int load) const {
        return load_queries_shared(rows + 16 * band * CHUNKS, load);
    }
};
#endif

DEVICE void compute_scores(const Queries &queries, const Words4 *keys, float (&scores)[LANE_ROWS][LANE_KEYS]) {
    constexpr int ACROSS = 16 / MATRIX_N;
    FloatSums sums[BANDS][KEY_TILES] = {};
    UNROLL for (int load = 0; load < LOADS; load++) {
        QueryOperands a[BANDS];
        UNROLL for (int band = 0; band < BANDS; band++) a[band] = queries.at(band, load);
        UNROLL for (int key_block = 0; key_block < WAVE_KEYS / 16; key_block++) {
            FragmentB b[DEPTHS * ACROSS];
            load_keys(keys + 16 * key_block * CHUNKS, load, b);
            UNROLL for (int i = 0; i < DEPTHS * ACROSS; i++) {
                UNROLL for (int band = 0; band < BANDS; band++) {
                    mma(a[band].depth[i / ACROSS], b[i], sums[band][key_block * ACROSS + i % ACROSS]);
                }
            }
        }
    }
    UNROLL for (int r = 0; r < LANE_ROWS; r++) {
        UNROLL for (int c = 0; c < LANE_KEYS; c++) {
            scores[r][c] = sum_at(sums[r / BAND_ROWS][c / ROW_SUMS], r % BAND_ROWS * ROW_SUMS + c % ROW_SUMS);
            pin_in_register(scores[r][c]);
        }
    }
}

DEVICE void add_values(const float (&probabilities)[LANE_ROWS][LANE_KEYS], const Words4 *values, Sums &sums) {
    UNROLL for (int key_block = 0; key_block < WAVE_KEYS / 16; key_block++) {
        FragmentA a[BANDS];
        UNROLL for (int band = 0; band < BANDS; band++) {
            // The lane's probabilities for 16 rows and 16 keys, packed in the order of the accumulators that they came
            // from.
            u32 pairs[128 / WAVE];
            UNROLL for (int w = 0; w < 128 / WAVE; w++) {
                const int tile = key_block * 16 / MATRIX_N + 2 * w / MATRIX_SUMS, i = 2 * w % MATRIX_SUMS;
                const float *two = probabilities[band * BAND_ROWS + i / ROW_SUMS] + tile * ROW_SUMS + i % ROW_SUMS;
                pairs[w] = pack_halves(two[0], two[1]);
            }
            a[band] = as_operand(pairs);
        }
        UNROLL for (int load = 0; load < COLUMN_TILES / VALUE_TILES; load++) {
            FragmentB b[VALUE_TILES];
            load_values(values + 16 * key_block * CHUNKS, load, b);
            UNROLL for (int i = 0; i < VALUE_TILES * BANDS; i++) {
                mma(a[i % BANDS], b[i / BANDS], (sums.tiles[i % BANDS] + load * VALUE_TILES)[i / BANDS]);
            }
        }
    }
}

DEVICE void accumulate(const Block &block, Tiles &tiles, Sums &sums, SoftmaxState (&states)[LANE_ROWS]) {
    const Queries queries(block, tiles);
    KvPipeline pipeline(block, tiles.stages);
    const u32 own_keys = part_of() * WAVE_KEYS * CHUNKS;
    for (int step = block.first_step; step < block.end_step; step++) {
        float scores[LANE_ROWS][LANE_KEYS];
        compute_scores(queries, pipeline.keys(step) + own_keys, scores);
        // Called before the softmax, so that the load of the next keys overlaps with all of it.
        const Words4 *values = pipeline.values(step) + own_keys;
        apply_mask<row_of, key_of>(block, step, scores);
        online_softmax<ROW_LANES, ROW_STRIDE>(scores, states, sums);
        add_values(scores, values, sums);
    }
    pipeline.drain();
}
