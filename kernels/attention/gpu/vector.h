// Attention for decoding (a method for attend.cu). Keys and values are loaded straight into registers, and the next
// step's loads are issued as soon as those registers are free.
//
// Tile:  TILE_ROWS rows, which every thread holds, by PARTS * LANE_KEYS keys.
// Lanes: CHUNKS consecutive lanes form a part. A part takes one key at a time, with one chunk of 8 values in each lane.
// Archs: any GPU.
constexpr int PARTS = THREADS / CHUNKS, LANE_ROWS = TILE_ROWS, LANE_COLUMNS = 8, LANE_KEYS = TILE_KEYS / PARTS;
// After the reduction, every lane of a part holds all of the part's scores.
constexpr int ROW_LANES = 1, ROW_STRIDE = 1;

typedef RegisterSums<LANE_ROWS, LANE_COLUMNS> Sums;
struct Tiles {};

DEVICE u32 part_of() { return thread() / CHUNKS; }
DEVICE u32 row_of(int r) { return r; }
DEVICE u32 column_of(int c) { return thread() % CHUNKS * 8 + c; }
DEVICE u32 key_of(int c) { return part_of() + c * PARTS; }

// Keys past the end are clamped to the last key, and are masked later.
DEVICE void fetch(const Block &block, const Words4 *source, int step, u32 (&chunks)[LANE_KEYS][4]) {
    UNROLL for (int c = 0; c < LANE_KEYS; c++) {
        const u32 key = MIN(step * TILE_KEYS + key_of(c), block.keys - 1u);
        load_aligned_words(chunks[c], (const u8 *)(source + (key * CHUNKS + thread() % CHUNKS)), 4);
    }
}

DEVICE void accumulate(const Block &block, Tiles &, Sums &sums, SoftmaxState (&states)[LANE_ROWS]) {
    Words4 queries[LANE_ROWS];
    UNROLL for (int r = 0; r < LANE_ROWS; r++) queries[r] = block.query(r)[thread() % CHUNKS];
    u32 keys[LANE_KEYS][4], values[LANE_KEYS][4];
    fetch(block, block.k, block.first_step, keys);
    fetch(block, block.v, block.first_step, values);

    for (int step = block.first_step; step < block.end_step; step++) {
        float scores[LANE_ROWS][LANE_KEYS];
        UNROLL for (int c = 0; c < LANE_KEYS; c++) {
            UNROLL for (int r = 0; r < LANE_ROWS; r++) {
                float score = 0;
                UNROLL for (int w = 0; w < 4; w++) score = dot2(queries[r].word[w], keys[c][w], score);
                REDUCE_SUM(score, CHUNKS, 1)
                scores[r][c] = score;
            }
        }
        if (step + 1 < block.end_step) fetch(block, block.k, step + 1, keys);
        apply_mask<row_of, key_of>(block, step, scores);
        online_softmax<ROW_LANES, ROW_STRIDE>(scores, states, sums);
        UNROLL for (int c = 0; c < LANE_KEYS; c++) {
            UNROLL for (int i = 0; i < 8; i++) {
                const float value = half_to_float(values[c][i / 2] >> i % 2 * 16);
                UNROLL for (int r = 0; r < LANE_ROWS; r++) sums.value[r][i] += scores[r][c] * value;
            }
        }
        if (step + 1 < block.end_step) fetch(block, block.v, step + 1, values);
    }
}
