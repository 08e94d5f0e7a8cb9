// Flash attention, forward, on one CPU thread.
//
// Tile:  TILE_ROWS rows of one KV head by TILE_KEYS keys. The rows and the mask are as in ../gpu/block.h.
// Lanes: the compiler vectorises the innermost loops.
// Archs: any CPU. F16C converts f16 where the CPU has it.
//
// With PANELS, a step's keys are converted to f32 and transposed once, and both products keep a strip of sums in
// registers. Without it, each key and value is converted when it is used, which suits few rows.
#include <math.h>
#include <string.h>

#include "extensions.h"

#define STRIP 64

#ifdef __F16C__
#include <immintrin.h>

DEVICE void widen(float *to, const u16 *from) {
    for (int i = 0; i < HEAD; i += 8) {
        _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(from + i))));
    }
}
#else
DEVICE void widen(float *to, const u16 *from) {
    for (int i = 0; i < HEAD; i++) {
        const u32 bits = from[i], wide = (bits & 0x8000) << 16 | (bits & 0x7fff) << 13;
        to[i] = (bits & 0x7c00) == 0x7c00 ? uint_as_float(wide | 0x7f800000) : uint_as_float(wide) * 0x1p112f;
    }
}
#endif

// Rounds to nearest even. Adding 0.5 rounds a subnormal's bits into place.
DEVICE u16 narrow(float value) {
    const u32 sign = float_as_uint(value) >> 16 & 0x8000, bits = float_as_uint(value) & 0x7fffffff;
    if (bits >= 0x47800000) return sign | (bits > 0x7f800000 ? 0x7e00 : 0x7c00);
    if (bits < 0x38800000) return sign | (float_as_uint(fabsf(value) + 0.5f) & 0x7ff);
    return sign | (bits - 0x38000000 + 0xfff + (bits >> 13 & 1)) >> 13;
}

typedef struct {
    float query[HEAD], sums[HEAD], scores[TILE_KEYS], row_max, row_sum;
    i64 output_row;
    int visible_keys;
} Row;

#if PANELS

// Adds factors[i] times row i of `panel` to to[0 .. STRIP), for each i below `count`.
DEVICE void add_product(float *to, const float *factors, const float *panel, int stride, int count) {
    float strip[STRIP];
    memcpy(strip, to, sizeof strip);
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < STRIP; j++) strip[j] += factors[i] * panel[i * stride + j];
    }
    memcpy(to, strip, sizeof strip);
}

static void compute_scores(Row *rows, int row_count, const u16 *keys, int count, float *panel) {
    float key[HEAD];
    for (int j = 0; j < TILE_KEYS; j++) {
        if (j < count) widen(key, keys + j * HEAD);
        for (int i = 0; i < HEAD; i++) panel[i * TILE_KEYS + j] = key[i];
    }
    for (Row *row = rows; row < rows + row_count; row++) {
        memset(row->scores, 0, sizeof row->scores);
        for (int j = 0; j < count; j += STRIP) add_product(row->scores + j, row->query, panel + j, TILE_KEYS, HEAD);
    }
}

static void add_values(Row *rows, int row_count, const u16 *values, int count, float *panel) {
    for (int j = 0; j < count; j++) widen(panel + j * HEAD, values + j * HEAD);
    for (Row *row = rows; row < rows + row_count; row++) {
        for (int i = 0; i < HEAD; i += STRIP) add_product(row->sums + i, row->scores, panel + i, HEAD, count);
    }
}

#else

static void compute_scores(Row *rows, int row_count, const u16 *keys, int count, float *panel) {
    for (int j = 0; j < count; j++) {
        float key[HEAD];
        widen(key, keys + j * HEAD);
        for (Row *row = rows; row < rows + row_count; row++) {
            float lanes[16] = {0};
            for (int i = 0; i < HEAD; i += 16) {
                for (int lane = 0; lane < 16; lane++) lanes[lane] += row->query[i + lane] * key[i + lane];
            }
            for (int half = 8; half > 0; half /= 2) {
                for (int lane = 0; lane < half; lane++) lanes[lane] += lanes[lane + half];
            }
            row->scores[j] = lanes[0];
        }
    }
}

static void add_values(Row *rows, int row_count, const u16 *values, int count, float *panel) {
    for (int j = 0; j < count; j++) {
        float value[HEAD];
        widen(value, values + j * HEAD);
        for (Row *row = rows; row < rows + row_count; row++) {
            const float weight = row->scores[j];
            for (int i = 0; i < HEAD; i++) row->sums[i] += weight * value[i];
        }
    }
}

#endif

// Turns the first `visible` scores into unnormalised probabilities, and sets the rest to zero.
static void online_softmax(Row *row, int visible, int count) {
    const float scale = 1 / sqrtf(HEAD);
    float row_max = row->row_max;
    for (int j = 0; j < visible; j++) row_max = MAX(row_max, row->scores[j]);
    if (row_max > row->row_max) {
        const float factor = expf((row->row_max - row_max) * scale);
        for (int i = 0; i < HEAD; i++) row->sums[i] *= factor;
        row->row_sum *= factor;
        row->row_max = row_max;
    }
    for (int j = 0; j < count; j++)
        row->row_sum += row->scores[j] = j < visible ? expf((row->scores[j] - row_max) * scale) : 0;
}

void attend(const u16 *q, const u16 *k, const u16 *v, u16 *out, Row *rows, float *panel,
            int kv_heads, int group, int queries, int keys, int causal) {
    for (i64 kv_head = 0; kv_head < kv_heads; kv_head++) {
        for (int first = 0; first < queries * group; first += TILE_ROWS) {
            const int row_count = MIN(TILE_ROWS, queries * group - first);
            for (int r = 0; r < row_count; r++) {
                const int query = (first + r) / group;
                rows[r] = (Row){.row_max = -INFINITY, .visible_keys = causal ? keys - (queries - 1 - query) : keys};
                rows[r].output_row = (kv_head * group + (first + r) % group) * queries + query;
                widen(rows[r].query, q + rows[r].output_row * HEAD);
            }
            for (int key = 0, end = rows[row_count - 1].visible_keys; key < end; key += TILE_KEYS) {
                const int count = MIN(TILE_KEYS, end - key);
                compute_scores(rows, row_count, k + (kv_head * keys + key) * HEAD, count, panel);
                for (int r = 0; r < row_count; r++)
                    online_softmax(rows + r, MIN(rows[r].visible_keys - key, count), count);
                add_values(rows, row_count, v + (kv_head * keys + key) * HEAD, count, panel);
            }
            for (Row *row = rows; row < rows + row_count; row++) {
                const float inverse_sum = row->row_sum > 0 ? 1 / row->row_sum : 0;
                for (int i = 0; i < HEAD; i++) out[row->output_row * HEAD + i] = narrow(row->sums[i] * inverse_sum);
            }
        }
    }
}

_Static_assert(sizeof(Row) == ROW_BYTES && TILE_KEYS % STRIP == 0, "the plan miscounts a row, or strips do not fit");
