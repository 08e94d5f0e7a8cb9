// A block's group of consecutive products, staged in shared memory. Any GPU.
//
// The group is one run of bytes in each of a[][M][K], b[][N][K] and c[][M][N], so it moves in aligned lines of 16
// bytes whatever the sizes are. A run keeps its offset within its first line, and is staged from a multiple of eight
// lines on.
#include "extensions.h"
#include "halves.h"

#if INT8
typedef int Sum, Result;
constexpr int GIVEN_BYTES = 1;
struct alignas(8) Results2 { Result first, second; };
DEVICE Result narrow(Sum sum) { return sum; }
DEVICE Results2 narrow(Sum first, Sum second) { return {first, second}; }
#else
typedef float Sum;
typedef u16 Result;
constexpr int GIVEN_BYTES = 2;
typedef u32 Results2;
DEVICE Result narrow(Sum sum) { return float_to_half(sum); }
DEVICE Results2 narrow(Sum first, Sum second) { return pack_halves(first, second); }
#endif

// A block has up to 256 threads. Not told how many blocks will do, ptxas spills to make room for more.
#if defined(__CUDACC__)
#define GROUP_KERNEL extern "C" __global__ void __launch_bounds__(256, 2)
#else
#define GROUP_KERNEL KERNEL(256)
#endif

constexpr u32 LINE = 16, RESULT_BYTES = sizeof(Result);
constexpr u32 ROW_BYTES = K * GIVEN_BYTES, C_ROW_BYTES = N * RESULT_BYTES;

extern SHARED Words4 staged[];

// Bytes `start` to `end` from an aligned place in global memory, which are staged from `line` on.
struct Run { i64 aligned; u32 start, end, line; };
struct Group { u32 count; Run a, b, c; };

DEVICE Run run_of(u32 first, u32 count, u32 matrix_bytes, u32 line) {
    const u32 start = first % LINE * matrix_bytes % LINE;
    return {(i64)first * matrix_bytes - start, start, start + count * matrix_bytes, line};
}

DEVICE Group group_of(u32 batch, u32 size, u32 b_line, u32 c_line) {
    const u32 first = block_x() * size, count = MIN(size, batch - first);
    return {count, run_of(first, count, M * ROW_BYTES, 0), run_of(first, count, N * ROW_BYTES, b_line),
            run_of(first, count, M * C_ROW_BYTES, c_line)};
}

DEVICE u8 *staged_byte(u32 at) { return (u8 *)staged + at; }

// Rows of an even number of lines would start in the same few banks. So a row's lines change places, by an exclusive
// or, within sets of SET. Padding would serve the reads as well, but it makes the copies into short rows collide.
template <u32 BYTES> constexpr u32 SET = BYTES % 32 ? 1 : BYTES % 64 ? 2 : BYTES % 128 ? 4 : 8;
template <u32 BYTES> DEVICE u32 twist(u32 row) { return row / (8 / SET<BYTES>) % SET<BYTES>; }

// Where a run's line is staged, counted from its first.
template <u32 BYTES> DEVICE u32 placed(u32 line) { return line ^ twist<BYTES>(line / CEIL_DIV(BYTES, LINE)); }

// Where a run's row starts in shared memory, and where a byte of such a row is.
template <u32 BYTES> DEVICE u32 row_start(const Run &run, u32 row) {
    return (run.line * LINE + run.start + row * BYTES) ^ twist<BYTES>(row) * LINE;
}
template <u32 BYTES> DEVICE u8 *in_row(u32 start, u32 byte) {
    constexpr u32 SPAN = SET<BYTES> * LINE;
    return staged_byte(SET<BYTES> == 1 ? start + byte : (start ^ byte % SPAN) + byte / SPAN * SPAN);
}

// Line `i` of the whole lines of a followed by those of b.
struct Line { const u8 *from; u32 to; };
DEVICE Line line_of(const Group &group, const u8 *a, const u8 *b, u32 i) {
    const bool in_b = i >= group.a.end / LINE;
    const u32 line = in_b ? i - group.a.end / LINE : i;
    return {(in_b ? b + group.b.aligned : a + group.a.aligned) + line * LINE,
            (in_b ? group.b.line : group.a.line) + placed<ROW_BYTES>(line)};
}

// The bytes after a run's last whole line. Reading all of their line could pass the end of the array.
template <u32 MATRIX_BYTES> DEVICE void load_tail(const Run &run, const u8 *from, u32 byte) {
    const u32 at = run.end / LINE * LINE + byte;
    if (MATRIX_BYTES % LINE && byte < run.end % LINE) *staged_byte(run.line * LINE + at) = from[run.aligned + at];
}

DEVICE void load_group(const Group &group, const u8 *a, const u8 *b) {
    const u32 lines = group.a.end / LINE + group.b.end / LINE, threads = blockDim.x;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    _Pragma("unroll 1") for (u32 i = thread_x(); i < lines; i += threads) {
        const Line line = line_of(group, a, b, i);
        start_copy(staged + line.to, line.from, LINE);
    }
#else  // Without asynchronous copies, it takes registers to keep several loads in flight.
    constexpr int HELD = 4;
    for (u32 i = thread_x(); i < lines; i += HELD * threads) {
        u32 held[HELD][4] = {};
        UNROLL for (int j = 0; j < HELD; j++) {
            if (i + j * threads < lines) load_aligned_words(held[j], line_of(group, a, b, i + j * threads).from, 4);
        }
        UNROLL for (int j = 0; j < HELD; j++) {
            const Words4 words = {{held[j][0], held[j][1], held[j][2], held[j][3]}};
            if (i + j * threads < lines) staged[line_of(group, a, b, i + j * threads).to] = words;
        }
    }
#endif
    end_batch();
    // Different waves take the two tails, so that neither waits for the other.
    load_tail<M * ROW_BYTES>(group.a, a, thread_x());
    load_tail<N * ROW_BYTES>(group.b, b, threads - 1 - thread_x());
    await_batches<0>();
    barrier();
}

// Where a row of a or b starts. One past the end of the matrix gives its last, and its sums are dropped.
template <u32 ROWS> DEVICE u32 row_at(const Run &run, u32 product, u32 row) {
    return row_start<ROW_BYTES>(run, product * ROWS + MIN(row, ROWS - 1));
}

// Four bytes of the row that starts at `row`, from a multiple of four on.
DEVICE u32 word_at(u32 row, u32 byte) {
    if (ROW_BYTES % 4 == 0) return *(const u32 *)in_row<ROW_BYTES>(row, byte);
    const u32 *words = (const u32 *)staged_byte(row / 4 * 4 + byte);
    return (u32)(((unsigned long long)words[1] << 32 | words[0]) >> row % 4 * 8);
}

// The same with zeros after the row's end. What lies there is another row's, and may be a NaN.
DEVICE u32 padded_word_at(u32 row, u32 byte) {
    constexpr u32 LAST = (ROW_BYTES - 1) / 4 * 4, LAST_MASK = ~0u >> 8 * (LAST + 4 - ROW_BYTES);
    return word_at(row, byte) & (byte < LAST ? ~0u : byte == LAST ? LAST_MASK : 0);
}

DEVICE Result *result_at(const Run &run, u32 product, u32 row, u32 column) {
    return (Result *)in_row<C_ROW_BYTES>(row_start<C_ROW_BYTES>(run, product * M + row), column * RESULT_BYTES);
}

DEVICE void put_sum(const Run &run, u32 product, u32 row, u32 column, Sum sum) {
    if (row < M && column < N) *result_at(run, product, row, column) = narrow(sum);
}

// Two neighbours at once, for an even N and `column`.
DEVICE void put_sums(const Run &run, u32 product, u32 row, u32 column, Sum first, Sum second) {
    if (row < M && column < N) *(Results2 *)result_at(run, product, row, column) = narrow(first, second);
}

DEVICE void store_group(const Group &group, u8 *c) {
    barrier();
    const Run &run = group.c;
    const u32 first = CEIL_DIV(run.start, LINE), last = run.end / LINE;
    c += run.aligned;
    _Pragma("unroll 2") for (u32 line = first + thread_x(); line < last; line += blockDim.x) {
        ((Words4 *)c)[line] = staged[run.line + placed<C_ROW_BYTES>(line)];
    }
    // The lines at the ends are shared with the neighbouring groups. A matrix is at least two lines long.
    if (M * C_ROW_BYTES % LINE) {
        const u32 head = run.start + thread_x() * RESULT_BYTES, tail = last * LINE + thread_x() * RESULT_BYTES;
        if (head < first * LINE) *(Result *)(c + head) = *(const Result *)staged_byte(run.line * LINE + head);
        if (tail < run.end) *(Result *)(c + tail) = *(const Result *)staged_byte(run.line * LINE + tail);
    }
}
