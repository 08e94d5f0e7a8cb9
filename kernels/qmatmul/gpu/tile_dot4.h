// The tile operation on dot4 (see tiled.cu for the interface). Any GPU arch, in either wave size.
// The tile is 8 x WAVE / 8. Lane l holds all 32 k of row l % 8 and of column l / 8, and their one product.
constexpr int OP_M = 8, OP_N = WAVE / 8, OP_SUMS = 1;

struct OperandA { u32 q[8]; };
typedef OperandA OperandB;

DEVICE int sum_row(int lane, int) { return lane % 8; }
DEVICE int sum_column(int lane, int) { return lane / 8; }

DEVICE OperandA load_line(const u32 *line) {
    OperandA out;
    load_aligned_words(out.q, (const u8 *)line, 8);
    return out;
}
DEVICE OperandA load_a(const u32 *rows, int stride, int lane) { return load_line(rows + lane % 8 * stride); }
DEVICE OperandB load_b(const u32 *columns, int stride, int lane) { return load_line(columns + lane / 8 * stride); }

DEVICE void multiply_half(const OperandA &a, const OperandB &b, int half, int (&sums)[OP_SUMS]) {
    UNROLL for (int i = 4 * half; i < 4 * half + 4; i++) sums[0] = dot4(a.q[i], b.q[i], sums[0]);
}

DEVICE void multiply(const OperandA &a, const OperandB &b, int (&sums)[OP_SUMS]) {
    multiply_half(a, b, 0, sums);
    multiply_half(a, b, 1, sums);
}
