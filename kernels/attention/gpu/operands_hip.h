// The operands of matrix_cores.h on CDNA and on RDNA3 and later. Lane l has row l % 16 of queries and of keys.
// It reads whole chunks of them, whatever depths the instruction gives it: the scores only need both operands
// to agree. Values are transposed in registers, which deals a span of 64 columns out over four tiles.
constexpr int DEPTHS = MATRIX_A_WORDS < 4 ? 2 : 1, VALUE_TILES = 4, ROW_STRIDE = 16;
constexpr int LOAD_CHUNKS = 2 * DEPTHS, LANE_CHUNKS = DEPTHS * MATRIX_A_WORDS / 4;

struct QueryOperands { MatrixA depth[DEPTHS]; };
struct LaneChunks { Words4 chunk[LANE_CHUNKS]; };

DEVICE u32 value_column(int tile, u32 column) { return tile / 4 * 64 + column * 4 + tile % 4; }

// Otherwise LLVM sinks the products below the next barrier, and keeps all their operands in registers until then.
DEVICE void compute_now(float &score) { asm volatile("" : "+v"(score)); }

// RDNA's operands are too wide for the scheduler to load many ahead.
DEVICE void hold_back_loads() {
#if defined(__GFX11__) || defined(__GFX12__)
    __builtin_amdgcn_sched_barrier(0);
#endif
}

DEVICE u32 chunk_of(int load, int i) { return load * LOAD_CHUNKS + (thread() / 16 * LANE_CHUNKS + i) % LOAD_CHUNKS; }

// From global memory, for the 16 rows from `row` on.
template <int LOADS> DEVICE void fetch_queries(const Block &block, u32 row, QueryOperands (&a)[LOADS]) {
    const Words4 *query = block.query(row + thread() % 16);
    UNROLL for (int load = 0; load < LOADS; load++) {
        LaneChunks own;
        UNROLL for (int i = 0; i < LANE_CHUNKS; i++) own.chunk[i] = query[chunk_of(load, i)];
        a[load] = __builtin_bit_cast(QueryOperands, own);
    }
}

DEVICE QueryOperands load_queries(const Words4 *rows, int load) {
    constexpr int PERIOD = 8 / LOAD_CHUNKS;
    LaneChunks own;
    UNROLL for (int i = 0; i < LANE_CHUNKS; i++) {
        const u32 bytes = 16 * swizzled(thread() % 16, chunk_of(load % PERIOD, i));
        own.chunk[i] = at_lane_offset<Words4>(rows + load / PERIOD * 8, bytes);
    }
    return __builtin_bit_cast(QueryOperands, own);
}

DEVICE void load_keys(const Words4 *rows, int load, MatrixB (&b)[DEPTHS]) {
    hold_back_loads();
    const QueryOperands alike = load_queries(rows, load);
    UNROLL for (int i = 0; i < DEPTHS; i++) b[i] = __builtin_bit_cast(MatrixB, alike.depth[i]);
}

DEVICE void load_values(const Words4 *rows, int load, MatrixB (&b)[VALUE_TILES]) {
    hold_back_loads();
    UNROLL for (int w = 0; w < MATRIX_B_WORDS; w++) {
        u32 pairs[VALUE_TILES];
        load_value_pairs(rows, b_depth(thread() % WAVE, w), load, pairs);
        UNROLL for (int i = 0; i < VALUE_TILES; i++) b[i].word[w] = pairs[i];
    }
}

#if defined(__GFX11__)

// Lanes MASK apart hold alternate keys. This gives both of them all, in order.
template <int MASK, int COUNT> DEVICE void interleave(const u32 (&own)[COUNT], u32 (&both)[2 * COUNT]) {
    const bool second = thread() & MASK;
    UNROLL for (int w = 0; w < COUNT; w++) {
        const u32 other = bits_of_float(lane_xor(float_of_bits(own[w]), MASK));
        both[2 * w] = select_bytes(own[w], other, second ? 0x1054 : 0x5410);
        both[2 * w + 1] = select_bytes(own[w], other, second ? 0x3276 : 0x7632);
    }
}

DEVICE MatrixA as_operand(const u32 (&pairs)[4]) {
    MatrixA a;
    interleave<16>(pairs, a.word);
    return a;
}

DEVICE MatrixA as_operand(const u32 (&pairs)[2]) {
    u32 alternate[4];
    interleave<32>(pairs, alternate);
    return as_operand(alternate);
}

#else

DEVICE MatrixA as_operand(const u32 (&pairs)[MATRIX_A_WORDS]) { return __builtin_bit_cast(MatrixA, pairs); }

#endif
