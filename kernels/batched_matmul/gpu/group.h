// Stages a block's group of consecutive products in shared memory. Any GPU.
//
// The group is one contiguous span of bytes in each of a[][M][K], b[][N][K] and c[][M][N]. It is therefore copied in
// aligned chunks of 16 bytes, whatever the sizes are. In shared memory a span starts at a multiple of eight chunks, and
// keeps its offset within its first chunk.
#include "extensions.h"
#include "halves.h"

#if INT8
typedef int Sum, Result;
constexpr int INPUT_BYTES = 1;
struct alignas(8) Results2 { Result first, second; };
DEVICE Result to_result(Sum sum) { return sum; }
DEVICE Results2 to_result(Sum first, Sum second) { return {first, second}; }
#else
typedef float Sum;
typedef u16 Result;
constexpr int INPUT_BYTES = 2;
typedef u32 Results2;
DEVICE Result to_result(Sum sum) { return float_to_half(sum); }
DEVICE Results2 to_result(Sum first, Sum second) { return pack_halves(first, second); }
#endif

// A block has up to 256 threads. Without the second bound, ptxas spills to fit more blocks on a compute unit.
#if defined(__CUDACC__)
#define GROUP_KERNEL extern "C" __global__ void __launch_bounds__(256, 2)
#else
#define GROUP_KERNEL KERNEL(256)
#endif

constexpr u32 CHUNK_BYTES = 16, RESULT_BYTES = sizeof(Result);
constexpr u32 ROW_BYTES = K * INPUT_BYTES, C_ROW_BYTES = N * RESULT_BYTES;

extern SHARED Words4 staged[];

// The bytes from `start` to `end`, counted from the aligned offset `aligned` in global memory. They are staged from
// chunk `chunk` of shared memory on.
struct Span { i64 aligned; u32 start, end, chunk; };
struct Group { u32 count; Span a, b, c; };

DEVICE Span span_of(u32 first, u32 count, u32 matrix_bytes, u32 chunk) {
    const u32 start = first % CHUNK_BYTES * matrix_bytes % CHUNK_BYTES;
    return {(i64)first * matrix_bytes - start, start, start + count * matrix_bytes, chunk};
}

DEVICE Group group_of(u32 batch, u32 size, u32 b_chunk, u32 c_chunk) {
    const u32 first = block_x() * size, count = MIN(size, batch - first);
    return {count, span_of(first, count, M * ROW_BYTES, 0), span_of(first, count, N * ROW_BYTES, b_chunk),
            span_of(first, count, M * C_ROW_BYTES, c_chunk)};
}

DEVICE u8 *staged_byte(u32 at) { return (u8 *)staged + at; }

// Rows of an even number of chunks would all start in the same few banks, so an XOR swizzle permutes a row's chunks
// within sets of XOR_CHUNKS. Padding would help the reads as much, but gives bank conflicts in the copies to short
// rows.
template <u32 BYTES> constexpr u32 XOR_CHUNKS = BYTES % 32 ? 1 : BYTES % 64 ? 2 : BYTES % 128 ? 4 : 8;
template <u32 BYTES> DEVICE u32 swizzle(u32 row) { return row / (8 / XOR_CHUNKS<BYTES>) % XOR_CHUNKS<BYTES>; }

// Returns the position of a span's chunk in shared memory, relative to the span's first chunk.
template <u32 BYTES> DEVICE u32 swizzled_chunk(u32 chunk) {
    return chunk ^ swizzle<BYTES>(chunk / CEIL_DIV(BYTES, CHUNK_BYTES));
}

// Returns the offset of a span's row in shared memory. row_address() then gives the address of one of its bytes.
template <u32 BYTES> DEVICE u32 row_start(const Span &span, u32 row) {
    return (span.chunk * CHUNK_BYTES + span.start + row * BYTES) ^ swizzle<BYTES>(row) * CHUNK_BYTES;
}
template <u32 BYTES> DEVICE u8 *row_address(u32 start, u32 byte) {
    constexpr u32 XOR_BYTES = XOR_CHUNKS<BYTES> * CHUNK_BYTES;
    return staged_byte(XOR_CHUNKS<BYTES> == 1 ? start + byte
                                              : (start ^ byte % XOR_BYTES) + byte / XOR_BYTES * XOR_BYTES);
}

// The source and destination of copy `i`. The whole chunks of a come first, then those of b.
struct ChunkCopy { const u8 *from; u32 to; };
DEVICE ChunkCopy chunk_copy(const Group &group, const u8 *a, const u8 *b, u32 i) {
    const bool in_b = i >= group.a.end / CHUNK_BYTES;
    const u32 chunk = in_b ? i - group.a.end / CHUNK_BYTES : i;
    return {(in_b ? b + group.b.aligned : a + group.a.aligned) + chunk * CHUNK_BYTES,
            (in_b ? group.b.chunk : group.a.chunk) + swizzled_chunk<ROW_BYTES>(chunk)};
}

// Loads the bytes after a span's last whole chunk one by one, since a whole chunk could pass the end of the array.
template <u32 MATRIX_BYTES> DEVICE void load_tail(const Span &span, const u8 *from, u32 byte) {
    const u32 at = span.end / CHUNK_BYTES * CHUNK_BYTES + byte;
    if (MATRIX_BYTES % CHUNK_BYTES && byte < span.end % CHUNK_BYTES)
        *staged_byte(span.chunk * CHUNK_BYTES + at) = from[span.aligned + at];
}

DEVICE void load_group(const Group &group, const u8 *a, const u8 *b) {
    const u32 chunks = group.a.end / CHUNK_BYTES + group.b.end / CHUNK_BYTES, threads = blockDim.x;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    _Pragma("unroll 1") for (u32 i = thread_x(); i < chunks; i += threads) {
        const ChunkCopy chunk = chunk_copy(group, a, b, i);
        cp_async(staged + chunk.to, chunk.from, CHUNK_BYTES);
    }
#else  // Without cp.async, several loads are kept in flight in registers.
    constexpr int IN_FLIGHT = 4;
    for (u32 i = thread_x(); i < chunks; i += IN_FLIGHT * threads) {
        u32 loaded[IN_FLIGHT][4] = {};
        UNROLL for (int j = 0; j < IN_FLIGHT; j++) {
            if (i + j * threads < chunks)
                load_aligned_words(loaded[j], chunk_copy(group, a, b, i + j * threads).from, 4);
        }
        UNROLL for (int j = 0; j < IN_FLIGHT; j++) {
            const Words4 words = {{loaded[j][0], loaded[j][1], loaded[j][2], loaded[j][3]}};
            if (i + j * threads < chunks) staged[chunk_copy(group, a, b, i + j * threads).to] = words;
        }
    }
#endif
    cp_async_commit();
    // Different waves take the two tails, so that neither waits for the other.
    load_tail<M * ROW_BYTES>(group.a, a, thread_x());
    load_tail<N * ROW_BYTES>(group.b, b, threads - 1 - thread_x());
    cp_async_wait<0>();
    barrier();
}

// Returns the offset of a row of a or b. Rows past the end are clamped to the last, and their sums are dropped.
template <u32 ROWS> DEVICE u32 row_at(const Span &span, u32 product, u32 row) {
    return row_start<ROW_BYTES>(span, product * ROWS + MIN(row, ROWS - 1));
}

// Returns four bytes of the row that starts at offset `row`. `byte` is a multiple of four.
DEVICE u32 word_at(u32 row, u32 byte) {
    if (ROW_BYTES % 4 == 0) return *(const u32 *)row_address<ROW_BYTES>(row, byte);
    const u32 *words = (const u32 *)staged_byte(row / 4 * 4 + byte);
    return (u32)(((unsigned long long)words[1] << 32 | words[0]) >> row % 4 * 8);
}

// Like word_at, with zeros past the row's end. The bytes there belong to the next row, and could be a NaN.
DEVICE u32 padded_word_at(u32 row, u32 byte) {
    constexpr u32 LAST = (ROW_BYTES - 1) / 4 * 4, LAST_MASK = ~0u >> 8 * (LAST + 4 - ROW_BYTES);
    return word_at(row, byte) & (byte < LAST ? ~0u : byte == LAST ? LAST_MASK : 0);
}

DEVICE Result *result_at(const Span &span, u32 product, u32 row, u32 column) {
    return (Result *)row_address<C_ROW_BYTES>(row_start<C_ROW_BYTES>(span, product * M + row), column * RESULT_BYTES);
}

DEVICE void store_sum(const Span &span, u32 product, u32 row, u32 column, Sum sum) {
    if (row < M && column < N) *result_at(span, product, row, column) = to_result(sum);
}

// Stores two adjacent sums at once. N and `column` must be even.
DEVICE void store_sum_pair(const Span &span, u32 product, u32 row, u32 column, Sum first, Sum second) {
    if (row < M && column < N) *(Results2 *)result_at(span, product, row, column) = to_result(first, second);
}

DEVICE void store_group(const Group &group, u8 *c) {
    barrier();
    const Span &span = group.c;
    const u32 first = CEIL_DIV(span.start, CHUNK_BYTES), last = span.end / CHUNK_BYTES;
    c += span.aligned;
    _Pragma("unroll 2") for (u32 chunk = first + thread_x(); chunk < last; chunk += blockDim.x) {
        ((Words4 *)c)[chunk] = staged[span.chunk + swizzled_chunk<C_ROW_BYTES>(chunk)];
    }
    // The first and last chunks are shared with the neighbouring groups, so they are stored value by value. A matrix is
    // at least two chunks long.
    if (M * C_ROW_BYTES % CHUNK_BYTES) {
        const u32 head = span.start + thread_x() * RESULT_BYTES, tail = last * CHUNK_BYTES + thread_x() * RESULT_BYTES;
        if (head < first * CHUNK_BYTES)
            *(Result *)(c + head) = *(const Result *)staged_byte(span.chunk * CHUNK_BYTES + head);
        if (tail < span.end) *(Result *)(c + tail) = *(const Result *)staged_byte(span.chunk * CHUNK_BYTES + tail);
    }
}
