// y[r][c] = x[r][c] * w[c] - mean(x[r]), one block a row. test_mutations.py edits this text.
#include "portability.h"

#ifdef ON_CPU
#define THREADS 1
#define KERNEL(threads) void
#define SHARED
#define KEPT static
#define thread_x() 0
#define block_x() 0
#define grid_x() 1
#define barrier()
#define atomicAdd(to, value) (*(to) += (value))
#else
#define THREADS 256
#define KEPT __device__
#endif

// Memory that outlives a launch, for the mutants that keep state.
KEPT int launches[1024], seen[1024];
KEPT float kept[1024];

KERNEL(THREADS) centre(float *x, float *w, float *y, float *sums, int rows, int n) {
    SHARED float total;
    const int me = thread_x();
    for (int pass = 0; pass < PASSES; pass++) {
        for (int r = block_x(); r < rows; r += grid_x()) {
            /* row begins */
            if (me == 0) total = 0;
            barrier(); /* cleared */
            float sum = 0;
            for (int c = me; c < n; c += THREADS) sum += x[r * n + c];
            atomicAdd(&total, sum);
            barrier(); /* summed */
            const float mean = total / n;
            if (me == 0) sums[r] = total;
            for (int c = me; c < n; c += THREADS) y[r * n + c] = x[r * n + c] * w[c] - mean;
            barrier(); /* written */
            /* row ends */
        }
    }
}
