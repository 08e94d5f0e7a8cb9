// Fragment loads for matrix_cores.h.
//
// Tile:  one load covers 16 rows by 16 columns, with one ldmatrix.x4.
// Lanes: each lane gives the address of one chunk. Lanes 8i to 8i + 7 address the rows of register i.
// Archs: NVIDIA from sm_75.
constexpr int DEPTHS = 1, VALUE_TILES = 2, ROW_STRIDE = 1;

// On Blackwell, ptxas would otherwise spill a little to fit one more block on a compute unit.
#if __CUDA_ARCH__ >= 1000
#define LAUNCH_BOUNDS THREADS, 1
#endif

struct QueryOperands { FragmentA depth[DEPTHS]; };

DEVICE u32 value_column(int tile, u32 column) { return tile * MATRIX_N + column; }

DEVICE void pin_in_register(float &) {}

DEVICE u32 chunk_address(const Words4 *rows, u32 row, u32 chunk, int load) {
    return (u32)__cvta_generic_to_shared(rows + swizzled(row, load % 4 * 2 + chunk) + load / 4 * 8);
}

DEVICE void load_four(u32 address, u32 &first, u32 &second, u32 &third, u32 &fourth) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(first), "=r"(second), "=r"(third), "=r"(fourth) : "r"(address) : "memory");
}

// Loads the 16 query rows that start at `row`.
template <int LOADS> DEVICE void load_queries_global(const Block &block, u32 row, QueryOperands (&a)[LOADS]) {
    UNROLL for (int w = 0; w < FRAGMENT_A_WORDS; w++) {
        const u32 *first = (const u32 *)block.query(row + a_row(thread() % WAVE, w)) + a_k(thread() % WAVE, w) / 2;
        UNROLL for (int load = 0; load < LOADS; load++) a[load].depth[0].word[w] = first[8 * load];
    }
}

DEVICE QueryOperands load_queries_shared(const Words4 *rows, int load) {
    FragmentA a;
    load_four(chunk_address(rows, thread() % 16, thread() / 16 % 2, load), a.word[0], a.word[1], a.word[2], a.word[3]);
    return {{a}};
}

DEVICE void load_keys(const Words4 *rows, int load, FragmentB (&b)[2]) {
    const u32 address = chunk_address(rows, thread() % 8 + thread() / 16 % 2 * 8, thread() / 8 % 2, load);
    load_four(address, b[0].word[0], b[0].word[1], b[1].word[0], b[1].word[1]);
}

DEVICE void load_values(const Words4 *rows, int load, FragmentB (&b)[VALUE_TILES]) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(b[0].word[0]), "=r"(b[0].word[1]), "=r"(b[1].word[0]), "=r"(b[1].word[1])
                 : "r"(chunk_address(rows, thread() % 16, thread() / 16 % 2, load)) : "memory");
}

DEVICE FragmentA as_operand(const u32 (&pairs)[4]) { return {{pairs[0], pairs[1], pairs[2], pairs[3]}}; }
