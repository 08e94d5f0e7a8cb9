// Flash attention on one CPU thread, in C for the compiler to vectorise. TILE_ROWS rows of one KV head pass
// through its keys, TILE_KEYS at a time. Rows and the mask are as in ../gpu/block.h.
//
// With PANELS, a step's keys are widened once and transposed, and both products keep a strip of sums in
// registers. Without, each key and value is widened and used on the spot, which suits few rows.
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
        to[i] = (bits & 0x7c00) == 0x7c00 ? float_of_bits(wide | 0x7f800000) : float_of_bits(wide) * 0x1p112f;
    }
}
#endif

// Rounds to nearest even. Adding 0.5 rounds a subnormal's bits into place.
DEVICE u16 narrow(float value) {
    const u32 sign = bits_of_float(value) >> 16 & 0x8000, bits = bits_of_float(value) & 0x7fffffff;
    if (bits >= 0x47800000) return sign | (bits > 0x7f800000 ? 0x7e00 : 0x7c00);
    if (bits < 0x38800000) return sign | (bits_of_float(fabsf(value) + 0.5f) & 0x7ff);
    return sign | (bits - 0x38000000 + 0xfff + (bits >> 13 & 1)) >> 13;
}

typedef struct {
    float query[HEAD], sums[HEAD], scores[TILE_KEYS], peak, total;
    i64 line;
    int keys_seen;
} Row;

#if PANELS

// to[0 .. STRIP) += factors[0 .. count) times the rows of `panel`.
DEVICE void add_product(float *to, const float *factors, const float *panel, int stride, int count) {
    float strip[STRIP];
    memcpy(strip, to, sizeof strip);
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < STRIP; j++) strip[j] += factors[i] * panel[i * stride + j];
    }
    memcpy(to, strip, sizeof strip);
}

static void score(Row *rows, int row_count, const u16 *keys, int count, float *panel) {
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

static void score(Row *rows, int row_count, const u16 *keys, int count, float *panel) {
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

// Turns the first `seen` scores into weights, and the rest into zeros.
static void weigh(Row *row, int seen, int count) {
    const float scale = 1 / sqrtf(HEAD);
    float peak = row->peak;
    for (int j = 0; j < seen; j++) peak = MAX(peak, row->scores[j]);
    if (peak > row->peak) {
        const float factor = expf((row->peak - peak) * scale);
        for (int i = 0; i < HEAD; i++) row->sums[i] *= factor;
        row->total *= factor;
        row->peak = peak;
    }
    for (int j = 0; j < count; j++) row->total += row->scores[j] = j < seen ? expf((row->scores[j] - peak) * scale) : 0;
}

void attend(const u16 *q, const u16 *k, const u16 *v, u16 *out, Row *rows, float *panel,
            int kv_heads, int group, int queries, int keys, int causal) {
    for (i64 kv_head = 0; kv_head < kv_heads; kv_head++) {
        for (int first = 0; first < queries * group; first += TILE_ROWS) {
            const int row_count = MIN(TILE_ROWS, queries * group - first);
            for (int r = 0; r < row_count; r++) {
                const int query = (first + r) / group;
                rows[r] = (Row){.peak = -INFINITY, .keys_seen = causal ? keys - (queries - 1 - query) : keys};
                rows[r].line = (kv_head * group + (first + r) % group) * queries + query;
                widen(rows[r].query, q + rows[r].line * HEAD);
            }
            for (int key = 0, end = rows[row_count - 1].keys_seen; key < end; key += TILE_KEYS) {
                const int count = MIN(TILE_KEYS, end - key);
                score(rows, row_count, k + (kv_head * keys + key) * HEAD, count, panel);
                for (int r = 0; r < row_count; r++) weigh(rows + r, MIN(rows[r].keys_seen - key, count), count);
                add_values(rows, row_count, v + (kv_head * keys + key) * HEAD, count, panel);
            }
            for (Row *row = rows; row < rows + row_count; row++) {
                const float share = row->total > 0 ? 1 / row->total : 0;
                for (int i = 0; i < HEAD; i++) out[row->line * HEAD + i] = narrow(row->sums[i] * share);
            }
        }
    }
}

_Static_assert(sizeof(Row) == ROW_BYTES && TILE_KEYS % STRIP == 0, "the plan miscounts a row, or strips do not fit");
