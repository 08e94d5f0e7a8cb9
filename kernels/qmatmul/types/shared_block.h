// The decoders' pointer for kernels that keep their blocks, and the codebook, in dynamic shared memory.
//
// Its offset into that memory has three parts. `base` is a multiple of 4, `skew` is below 4, and `delta` is whatever
// the decoder adds. Kept apart, they let the compiler share loads between groups, and drop shifts where skew is 0.
extern __shared__ Words4 shared_memory[];

// PRMT takes one immediate. ptxas would move a second constant into a fresh register before each use, unless it seems
// to differ between lanes. Blocks have one dimension, so threadIdx.y is 0.
DEVICE u32 in_register(u32 constant) { return constant + threadIdx.y; }

template <class Value> DEVICE Value shared_at(u32 offset) {
    return *(const Value *)((const u8 *)shared_memory + offset);
}

struct SharedBlock {
    u32 base, skew, delta;

    DEVICE_MEMBER u32 offset() const { return base + skew + delta; }
    DEVICE_MEMBER SharedBlock operator+(u32 bytes) const { return {base, skew, delta + bytes}; }
    DEVICE_MEMBER u32 operator[](int at) const { return shared_at<u8>(offset() + at); }
    // Gives only the low two bits, for tests of alignment.
    DEVICE_MEMBER explicit operator i64() const { return skew + delta % 4; }
};

DEVICE u32 load_u16(SharedBlock from) { return shared_at<u16>(from.offset()); }
DEVICE u32 load_u32(SharedBlock from) { return shared_at<u32>(from.offset()); }

DEVICE void load_aligned_words(u32 *to, SharedBlock from, int count) {
    load_aligned_words(to, (const u8 *)shared_memory + from.offset(), count);
}

// `from` may have any alignment. This may read the word after the last one that it needs.
DEVICE void load_words(u32 *to, SharedBlock from, int count) {
    const u32 low_bits = (i64)from;
    const u32 *words = (const u32 *)((const u8 *)shared_memory + (from.base + (low_bits & 4))) + from.delta / 4;
    UNROLL for (int i = 0; i < count; i++) to[i] = __funnelshift_r(words[i], words[i + 1], 8 * (low_bits & 3));
}

// The kernel copies the codebook to the start of the memory.
template <class Entry> DEVICE Entry shared_entry(const Entry *, u32 index) {
    return ((const Entry *)shared_memory)[index];
}
