// Splits any decoder into its loads and its arithmetic, so that AMD's kernels can issue loads well before their use.
//
// A decoder's addresses do not depend on what it loads, except for those of codebook entries. So it is run three times,
// and the compiler removes whatever a run does not need:
//
//   RECORD    loads the block's words into a RawGroup
//   LOOK_UP   takes those words from the RawGroup, and loads the codebook entries into it
//   REPLAY    takes both from the RawGroup, loads nothing, and gives the weights
//
// After inlining, every index into the RawGroup is a constant, so it is a set of registers.

// The words in the order in which the decoder asks for them. q3_K has the most. Unused words cost nothing.
struct RawGroup { u32 word[24]; };

// What a decoder has in place of a `const u8 *`. A plain pointer converts to one in DIRECT mode, which only loads.
struct BlockPointer {
    enum Mode { DIRECT, RECORD, LOOK_UP, REPLAY };
    const u8 *address;
    Mode mode;
    RawGroup *raw;
    int *next;

    DEVICE_MEMBER BlockPointer(const u8 *address, Mode mode = DIRECT, RawGroup *raw = nullptr, int *next = nullptr)
        : address(address), mode(mode), raw(raw), next(next) {}

    DEVICE_MEMBER bool reads_block() const { return mode <= RECORD; }
    DEVICE_MEMBER BlockPointer operator+(i64 bytes) const {
        return {reads_block() ? address + bytes : nullptr, mode, raw, next};
    }

    // Records `loaded` in the run `loading_run`, and returns the recorded word from then on.
    DEVICE_MEMBER u32 word(u32 loaded, Mode loading_run = RECORD) const {
        if (mode == DIRECT) return loaded;
        u32 &recorded = raw->word[(*next)++];
        if (mode < loading_run) return 0;
        if (mode == loading_run) recorded = loaded;
        // The empty asm keeps the arithmetic from moving up to the load, and the load from sinking into a branch.
        if (mode == loading_run + 1) asm volatile("" : "+v"(recorded));
        return recorded;
    }

    DEVICE_MEMBER u32 operator[](int at) const { return word(reads_block() ? address[at] : 0); }
    // Gives only the low 32 bits, for tests of alignment.
    DEVICE_MEMBER explicit operator i64() const { return word((u32)(i64)address); }
};

DEVICE u32 load_u16(BlockPointer from) { return from.word(from.reads_block() ? load_u16(from.address) : 0); }
DEVICE u32 load_u32(BlockPointer from) { return from.word(from.reads_block() ? load_u32(from.address) : 0); }

DEVICE void load_aligned_words(u32 *to, BlockPointer from, int count) {
    if (from.reads_block()) load_aligned_words(to, from.address, count);
    UNROLL for (int i = 0; i < count; i++) to[i] = from.word(from.reads_block() ? to[i] : 0);
}

// As in portability.h: aligned words and one last half, which a funnel shift moves into place.
DEVICE void load_words(u32 *to, BlockPointer from, int count) {
    const u32 skew = (u32)(i64)from & 2;
    const BlockPointer words = from + -(i64)skew;
    u32 low = load_u32(words);
    UNROLL for (int i = 0; i < count; i++) {
        const u32 high = i + 1 < count ? load_u32(words + (4 * i + 4)) : load_u16(from + (4 * count - 2));
        to[i] = __builtin_amdgcn_alignbit(high, low, 8 * skew);
        low = high;
    }
}

// An entry has one word or two.
template <class Entry> DEVICE Entry load_entry(BlockPointer block, const Entry *codebook, u32 index) {
    const bool loads = block.mode == BlockPointer::DIRECT || block.mode == BlockPointer::LOOK_UP;
    const unsigned long long loaded = loads ? codebook[index] : 0;
    const u32 low = block.word(loaded, BlockPointer::LOOK_UP);
    return sizeof(Entry) == 4 ? low : (unsigned long long)block.word(loaded >> 32, BlockPointer::LOOK_UP) << 32 | low;
}
