// The int8 products for a CPU, on one thread. Any ISA; see lanes.h for the vector layout.
#include "lanes.h"

void quantise(const float *x, Activations *out, i64 groups) {
    for (i64 g = 0; g < groups; g++, x += 32) {
        // The bits of non-negative floats order as integers do, and an integer maximum vectorises.
        union { int bits; float value; } peak = {0}, each;
        for (int i = 0; i < 32; i++) {
            each.value = x[i];
            peak.bits = MAX(peak.bits, each.bits & 0x7fffffff);
        }
        const float inverse = peak.value > 1e-36f ? 127 / peak.value : 0;
        for (int i = 0; i < 32; i++) out[g].q[i] = (signed char)round_to_int(x[i] * inverse);
        int first = 0, second = 0;
        for (int i = 0; i < 16; i++) {
            first += out[g].q[i];
            second += out[g].q[i + 16];
        }
        out[g].scale = peak.value / 127;
        out[g].extra = activation_extra(out[g].scale, first, second);
    }
}

DEVICE void row_times_columns(const u8 *row, const Activations *x, float *y, i64 m, int groups, int columns) {
    Lanes sums[4] = {no_lanes(), no_lanes(), no_lanes(), no_lanes()};
    for (int g = 0; g < groups; g += BLOCK_GROUPS, row += BLOCK_BYTES) {
        _Pragma("GCC unroll 8") for (int j = 0; j < BLOCK_GROUPS; j++) {
            const Group weights = decode(row, j);
            for (int c = 0; c < columns; c++) sums[c] = add_product(sums[c], &weights, x + (i64)c * groups + g + j);
        }
    }
    for (int c = 0; c < columns; c++) y[c * m] = total_of(sums[c]);
}

// Tile: 1 row x 4, 2 or 1 columns. Weights are decoded in registers, again for each tile.
void matvec(const u8 *w, const Activations *x, float *y, int m, int k, int n) {
    const int groups = k / 32;
    for (i64 row = 0; row < m; row++, w += row_bytes(k)) {
        i64 c = 0;
        for (; c + 4 <= n; c += 4) row_times_columns(w, x + c * groups, y + c * m + row, m, groups, 4);
        for (; c + 2 <= n; c += 2) row_times_columns(w, x + c * groups, y + c * m + row, m, groups, 2);
        if (c < n) row_times_columns(w, x + c * groups, y + c * m + row, m, groups, 1);
    }
}

// Tile: 2 rows x 4 columns, over a panel of PANEL_ROWS rows that is decoded once for all columns.
// Rows and columns past the edge repeat the last one, and are not written.
void tiled(const u8 *w, const Activations *x, float *y, Group *panel, int m, int k, int n) {
    const i64 groups = k / 32;
    for (int first = 0; first < m; first += PANEL_ROWS) {
        const int rows = MIN(PANEL_ROWS, m - first);
        for (int r = 0; r < rows; r++) {
            for (int g = 0; g < groups; g++) panel[r * groups + g] = decode_in_row(w + (first + r) * row_bytes(k), g);
        }
        for (i64 column = 0; column < n; column += 4) {
            for (int row = 0; row < rows; row += 2) {
                Lanes sums[8];
                for (int i = 0; i < 8; i++) sums[i] = no_lanes();
                for (int g = 0; g < groups; g++) {
                    _Pragma("GCC unroll 8") for (int i = 0; i < 8; i++) {
                        const Group *weights = panel + MIN(row + i / 4, rows - 1) * groups + g;
                        sums[i] = add_product(sums[i], weights, x + MIN(column + i % 4, n - 1) * groups + g);
                    }
                }
                for (int i = 0; i < 8; i++) {
                    if (row + i / 4 >= rows || column + i % 4 >= n) continue;
                    y[(column + i % 4) * m + first + row + i / 4] = total_of(sums[i]);
                }
            }
        }
    }
}
