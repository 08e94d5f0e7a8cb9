// The tile operation for tiled.cu, with dot4.
//
// Tile:  8 x WAVE / 8 x 32.
// Lanes: lane l holds all 32 values of row l % 8 and of column l / 8, and their one sum.
// Archs: any GPU, in either wave size.
constexpr int OP_M = 8, OP_N = WAVE / 8, OP_SUMS = 1;

struct FragmentA { u32 q[8]; };
typedef FragmentA FragmentB;

DEVICE int sum_row(int lane, int) { return lane % 8; }
DEVICE int sum_column(int lane, int) { return lane / 8; }

DEVICE FragmentA load_row(const u32 *row_words) {
    FragmentA out;
    load_aligned_words(out.q, (const u8 *)row_words, 8);
    return out;
}
DEVICE FragmentA load_a(const u32 *rows, int stride, int lane) { return load_row(rows + lane % 8 * stride); }
DEVICE FragmentB load_b(const u32 *columns, int stride, int lane) { return load_row(columns + lane / 8 * stride); }

DEVICE void mma_half(const FragmentA &a, const FragmentB &b, int half, int (&sums)[OP_SUMS]) {
    UNROLL for (int i = 4 * half; i < 4 * half + 4; i++) sums[0] = dot4(a.q[i], b.q[i], sums[0]);
}

DEVICE void mma(const FragmentA &a, const FragmentB &b, int (&sums)[OP_SUMS]) {
    mma_half(a, b, 0, sums);
    mma_half(a, b, 1, sums);
}
