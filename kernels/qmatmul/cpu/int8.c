// The int8 products on one CPU thread.
//
// Tile:  1 row by up to 4 columns in `matvec`, and 2 rows by 4 columns in `tiled`.
// Lanes: see lanes.h.
// Archs: any CPU, with intrinsics for AVX2.
#include "lanes.h"
#include "../element.h"

void quantise(const Element *x, Activations *out, i64 groups) {
    for (i64 g = 0; g < groups; g++, x += 32) {
        // Non-negative floats are ordered like their bits, and the compiler can vectorise an integer maximum.
        union { int bits; float value; } amax = {0}, each;
        for (int i = 0; i < 32; i++) {
            each.value = from_element(x[i]);
            amax.bits = MAX(amax.bits, each.bits & 0x7fffffff);
        }
        const float inverse = amax.value > 1e-36f ? 127 / amax.value : 0;
        for (int i = 0; i < 32; i++) out[g].q[i] = (signed char)round_to_int(from_element(x[i]) * inverse);
        int first = 0, second = 0;
        for (int i = 0; i < 16; i++) {
            first += out[g].q[i];
            second += out[g].q[i + 16];
        }
        out[g].scale = amax.value / 127;
        out[g].extra = activation_extra(out[g].scale, first, second);
    }
}

DEVICE void row_times_columns(const u8 *row, const Activations *x, Element *y, i64 m, int groups, int columns) {
    Lanes sums[4] = {zero_lanes(), zero_lanes(), zero_lanes(), zero_lanes()};
    for (int g = 0; g < groups; g += BLOCK_GROUPS, row += BLOCK_BYTES) {
        _Pragma("GCC unroll 8") for (int j = 0; j < BLOCK_GROUPS; j++) {
            const Group weights = decode(row, j);
            for (int c = 0; c < columns; c++) sums[c] = add_product(sums[c], &weights, x + (i64)c * groups + g + j);
        }
    }
    for (int c = 0; c < columns; c++) y[c * m] = to_element(horizontal_sum(sums[c]));
}

// Takes 4, 2 or 1 columns at a time, and decodes the weights in registers again for each such tile.
void matvec(const u8 *w, const Activations *x, Element *y, int m, int k, int n) {
    const int groups = k / 32;
    for (i64 row = 0; row < m; row++, w += row_bytes(k)) {
        i64 c = 0;
        for (; c + 4 <= n; c += 4) row_times_columns(w, x + c * groups, y + c * m + row, m, groups, 4);
        for (; c + 2 <= n; c += 2) row_times_columns(w, x + c * groups, y + c * m + row, m, groups, 2);
        if (c < n) row_times_columns(w, x + c * groups, y + c * m + row, m, groups, 1);
    }
}

// Decodes a panel of PANEL_ROWS rows once for all columns. Rows and columns past the edge are clamped to the last one,
// and are not stored.
void tiled(const u8 *w, const Activations *x, Element *y, Group *panel, int m, int k, int n) {
    const i64 groups = k / 32;
    for (int first = 0; first < m; first += PANEL_ROWS) {
        const int rows = MIN(PANEL_ROWS, m - first);
        for (int r = 0; r < rows; r++) {
            for (int g = 0; g < groups; g++) panel[r * groups + g] = decode_in_row(w + (first + r) * row_bytes(k), g);
        }
        for (i64 column = 0; column < n; column += 4) {
            for (int row = 0; row < rows; row += 2) {
                Lanes sums[8];
                for (int i = 0; i < 8; i++) sums[i] = zero_lanes();
                for (int g = 0; g < groups; g++) {
                    _Pragma("GCC unroll 8") for (int i = 0; i < 8; i++) {
                        const Group *weights = panel + MIN(row + i / 4, rows - 1) * groups + g;
                        sums[i] = add_product(sums[i], weights, x + MIN(column + i % 4, n - 1) * groups + g);
                    }
                }
                for (int i = 0; i < 8; i++) {
                    if (row + i / 4 >= rows || column + i % 4 >= n) continue;
                    y[(column + i % 4) * m + first + row + i / 4] = to_element(horizontal_sum(sums[i]));
                }
            }
        }
    }
}
