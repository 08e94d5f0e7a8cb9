// Merges the splits of the keys. Any GPU. A thread takes one chunk of a line, and `sharers` threads deal out
// its splits. That is a power of two, at most THREADS / CHUNKS. Each loads BATCH splits at a time.
#include "mean.h"

KERNEL(THREADS) combine(const Floats8 *partial, const Weight *weights, Words4 *out, int lines, int splits,
                        int sharers) {
    SHARED Floats8 shared_means[THREADS];
    SHARED Weight shared_weights[THREADS];
    const int chunk = thread() % CHUNKS, team = block_x() * (THREADS / CHUNKS) + thread() / CHUNKS;
    const int sharer = team % sharers, line = MIN(team / sharers, lines - 1);
    wait_for_previous();

    Mean mean;
    for (int first = sharer; first < splits; first += BATCH * sharers) {
        Weight weight[BATCH];
        Floats8 means[BATCH];
        UNROLL for (int i = 0; i < BATCH; i++) {
            const i64 from = (i64)MIN(first + i * sharers, splits - 1) * lines + line;
            weight[i] = weights[from];
            means[i] = partial[from * CHUNKS + chunk];
        }
        float reference = mean.weight.reference;
        UNROLL for (int i = 0; i < BATCH; i++) reference = larger(reference, weight[i].reference);
        mean.raise(reference);
        UNROLL for (int i = 0; i < BATCH; i++) {
            mean.add({weight[i].reference, first + i * sharers < splits ? weight[i].total : 0}, means[i]);
        }
    }
    shared_means[thread()] = mean.values();
    shared_weights[thread()] = mean.weight;
    barrier();
    if (sharer != 0 || team / sharers >= lines) return;
    mean.add_all(shared_weights + thread() + CHUNKS, CHUNKS, shared_means + thread() + CHUNKS, CHUNKS, sharers - 1);
    out[(i64)line * CHUNKS + chunk] = packed(mean.values());
}
