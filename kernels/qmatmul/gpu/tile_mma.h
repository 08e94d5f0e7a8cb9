// The tile operation for tiled.cu, with mma.sync.
//
// Tile:  16 x 8 x 32.
// Lanes: in each half of k, lane l holds word l % 4 of rows l / 4 and l / 4 + 8, and of column l / 4.
// Archs: NVIDIA from sm_75.
constexpr int OP_M = 16, OP_N = 8, OP_SUMS = 4;

struct FragmentA { u32 q[4]; };  // top and bottom rows of the first half, then of the second
struct FragmentB { u32 q[2]; };

DEVICE int sum_row(int lane, int i) { return lane / 4 + i / 2 * 8; }
DEVICE int sum_column(int lane, int i) { return lane % 4 * 2 + i % 2; }

// Each lane gives ldmatrix the address of 16 bytes. Lanes 8i to 8i + 7 address the rows of register i.
DEVICE FragmentA load_a(const u32 *rows, int stride, int lane) {
    FragmentA a;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a.q[0]), "=r"(a.q[1]), "=r"(a.q[2]), "=r"(a.q[3])
                 : "r"((u32)__cvta_generic_to_shared(rows + lane % 16 * stride + lane / 16 * 4)));
    return a;
}

DEVICE FragmentB load_b(const u32 *columns, int stride, int lane) {
    FragmentB b;
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(b.q[0]), "=r"(b.q[1])
                 : "r"((u32)__cvta_generic_to_shared(columns + lane % 8 * stride + lane / 8 % 2 * 4)));
    return b;
}

#if __CUDA_ARCH__ >= 800

DEVICE void mma_half(const FragmentA &a, const FragmentB &b, int half, int (&sums)[OP_SUMS]) {
    asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a.q[2 * half]), "r"(a.q[2 * half + 1]), "r"(b.q[half]));
}

DEVICE void mma(const FragmentA &a, const FragmentB &b, int (&sums)[OP_SUMS]) {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a.q[0]), "r"(a.q[1]), "r"(a.q[2]), "r"(a.q[3]), "r"(b.q[0]), "r"(b.q[1]));
}

#else  // Turing has only the 8 x 8 x 16 shape.

DEVICE void mma_half(const FragmentA &a, const FragmentB &b, int half, int (&sums)[OP_SUMS]) {
    UNROLL for (int part = 0; part < 2; part++) {
        asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+r"(sums[2 * part]), "+r"(sums[2 * part + 1])
            : "r"(a.q[2 * half + part]), "r"(b.q[half]));
    }
}

DEVICE void mma(const FragmentA &a, const FragmentB &b, int (&sums)[OP_SUMS]) {
    mma_half(a, b, 0, sums);
    mma_half(a, b, 1, sums);
}

#endif
