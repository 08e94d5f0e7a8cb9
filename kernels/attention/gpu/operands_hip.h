// Fragment loads for matrix_cores.h.
//
// Tile:  one load covers 16 rows, by 16 * DEPTHS columns of queries or keys or by 64 columns of values.
// Lanes: lane l holds row l % 16 of the queries and of the keys. It reads whole chunks, in any order of k, since the
//        scores only need both operands to use the same order. Values are transposed in registers, which interleaves 64
//        columns over four tiles.
// Archs: CDNA, and RDNA from RDNA3.
constexpr int DEPTHS = FRAGMENT_A_WORDS < 4 ? 2 : 1, VALUE_TILES = 4, ROW_STRIDE = 16;
constexpr int LOAD_CHUNKS = 2 * DEPTHS, LANE_CHUNKS = DEPTHS * FRAGMENT_A_WORDS / 4;

struct QueryOperands { FragmentA depth[DEPTHS]; };
struct LaneChunks { Words4 chunk[LANE_CHUNKS]; };

DEVICE u32 value_column(int tile, u32 column) { return tile / 4 * 64 + column * 4 + tile % 4; }

// Forces the score to be computed here. LLVM would otherwise sink the matrix instructions below the next barrier, and
// keep all their operands in registers until then.
DEVICE void pin_in_register(float &score) { asm volatile("" : "+v"(score)); }

// RDNA's fragments take so many registers that the kernel spills if the scheduler hoists many loads.
DEVICE void scheduling_barrier() {
#if defined(__GFX11__) || defined(__GFX12__)
    __builtin_amdgcn_sched_barrier(0);
#endif
}

DEVICE u32 chunk_of(int load, int i) { return load * LOAD_CHUNKS + (thread() / 16 * LANE_CHUNKS + i) % LOAD_CHUNKS; }

// Loads the 16 query rows that start at `row`.
template <int LOADS> DEVICE void load_queries_global(const Block &block, u32 row, QueryOperands (&a)[LOADS]) {
    const Words4 *query = block.query(row + thread() % 16);
    UNROLL for (int load = 0; load < LOADS; load++) {
        LaneChunks own;
        UNROLL for (int i = 0; i < LANE_CHUNKS; i++) own.chunk[i] = query[chunk_of(load, i)];
        a[load] = __builtin_bit_cast(QueryOperands, own);
    }
}

DEVICE QueryOperands load_queries_shared(const Words4 *rows, int load) {
    constexpr int PERIOD = 8 / LOAD_CHUNKS;
    LaneChunks own;
    UNROLL for (int i = 0; i < LANE_CHUNKS; i++) {
        const u32 bytes = 16 * swizzled(thread() % 16, chunk_of(load % PERIOD, i));
        own.chunk[i] = load_at_offset<Words4>(rows + load / PERIOD * 8, bytes);
    }
    return __builtin_bit_cast(QueryOperands, own);
}

DEVICE void load_keys(const Words4 *rows, int load, FragmentB (&b)[DEPTHS]) {
    scheduling_barrier();
    const QueryOperands operands = load_queries_shared(rows, load);
    UNROLL for (int i = 0; i < DEPTHS; i++) b[i] = __builtin_bit_cast(FragmentB, operands.depth[i]);
}

DEVICE void load_values(const Words4 *rows, int load, FragmentB (&b)[VALUE_TILES]) {
    scheduling_barrier();
    UNROLL for (int w = 0; w < FRAGMENT_B_WORDS; w++) {
        u32 pairs[VALUE_TILES];
        load_value_pairs(rows, b_k(thread() % WAVE, w), load, pairs);
        UNROLL for (int i = 0; i < VALUE_TILES; i++) b[i].word[w] = pairs[i];
    }
}

#if defined(__GFX11__)

// Two lanes MASK apart hold the even and the odd keys. This gives both lanes all the keys, in order.
template <int MASK, int COUNT> DEVICE void interleave(const u32 (&own)[COUNT], u32 (&both)[2 * COUNT]) {
    const bool second = thread() & MASK;
    UNROLL for (int w = 0; w < COUNT; w++) {
        const u32 other = float_as_uint(shuffle_xor_wide(uint_as_float(own[w]), MASK));
        both[2 * w] = byte_perm(own[w], other, second ? 0x1054 : 0x5410);
        both[2 * w + 1] = byte_perm(own[w], other, second ? 0x3276 : 0x7632);
    }
}

DEVICE FragmentA as_operand(const u32 (&pairs)[4]) {
    FragmentA a;
    interleave<16>(pairs, a.word);
    return a;
}

DEVICE FragmentA as_operand(const u32 (&pairs)[2]) {
    u32 alternate[4];
    interleave<32>(pairs, alternate);
    return as_operand(alternate);
}

#else

DEVICE FragmentA as_operand(const u32 (&pairs)[FRAGMENT_A_WORDS]) { return __builtin_bit_cast(FragmentA, pairs); }

#endif
