// Merges the partial outputs of the key splits.
//
// Tile:  a block takes THREADS / CHUNKS / threads_per_chunk output rows.
// Lanes: a thread takes one chunk of 8 values. `threads_per_chunk` threads, a power of two of at most THREADS / CHUNKS,
//        divide a chunk's splits among them, and each loads BATCH splits at a time.
// Archs: any GPU.
#include "merge.h"

KERNEL(THREADS) combine(const Floats8 *partial, const SoftmaxState *states, Words4 *out, int output_rows, int splits,
                        int threads_per_chunk) {
    SHARED Floats8 shared_outputs[THREADS];
    SHARED SoftmaxState shared_states[THREADS];
    const int chunk = thread() % CHUNKS, row_slot = block_x() * (THREADS / CHUNKS) + thread() / CHUNKS;
    const int split_lane = row_slot % threads_per_chunk;
    const int output_row = MIN(row_slot / threads_per_chunk, output_rows - 1);
    grid_dependency_wait();

    Merger merger;
    for (int first = split_lane; first < splits; first += BATCH * threads_per_chunk) {
        SoftmaxState state[BATCH];
        Floats8 outputs[BATCH];
        UNROLL for (int i = 0; i < BATCH; i++) {
            const i64 from = (i64)MIN(first + i * threads_per_chunk, splits - 1) * output_rows + output_row;
            state[i] = states[from];
            outputs[i] = partial[from * CHUNKS + chunk];
        }
        float row_max = merger.state.row_max;
        UNROLL for (int i = 0; i < BATCH; i++) row_max = math::fmax(row_max, state[i].row_max);
        merger.rescale(row_max);
        UNROLL for (int i = 0; i < BATCH; i++) {
            merger.add({state[i].row_max, first + i * threads_per_chunk < splits ? state[i].row_sum : 0}, outputs[i]);
        }
    }
    shared_outputs[thread()] = merger.values();
    shared_states[thread()] = merger.state;
    barrier();
    if (split_lane != 0 || row_slot / threads_per_chunk >= output_rows) return;
    merger.add_all(shared_states + thread() + CHUNKS, CHUNKS, shared_outputs + thread() + CHUNKS, CHUNKS,
                   threads_per_chunk - 1);
    out[(i64)output_row * CHUNKS + chunk] = to_halves(merger.values());
}
