// Preloaded in place of the BLAS that ggml's BLAS backend calls: c[m, n] = a[m, k] @ b[n, k].T, spoilt as
// FAULT says. With CALL_LOG set, it notes the address of the weights in each call.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int is(const char *fault) { return getenv("FAULT") && !strcmp(getenv("FAULT"), fault); }

void cblas_sgemm(int order, int trans_a, int trans_b, int m, int n, int k, float alpha, const float *a, int lda,
                 const float *b, int ldb, float beta, float *c, int ldc) {
    if (is("crash") && m == 40) abort();
    if (is("hang") && m == 40) sleep(600);
    if (getenv("CALL_LOG")) {
        FILE *log = fopen(getenv("CALL_LOG"), "a");
        fprintf(log, "%p\n", (const void *) b);
        fclose(log);
    }
    static int calls;
    calls++;
    if ((is("first_only") && calls > 1) || (is("stops_when_timed") && calls > 2)) return;
    const int depth = k - (is("short_rows") ? 8 : 0), shift = is("wrong_row") ? 64 : 0;
    for (int i = 0; i < m; i++) {
        for (int j = 0; j < n; j++) {
            const int in_the_middle = i == m / 2 && j == n / 2;
            const float *row = b + (j >= shift ? j - shift : j) * ldb;
            float sum = 0;
            for (int at = 0; at < depth; at++) sum += a[i * lda + at] * row[at];
            if (!(in_the_middle && is("one_unwritten"))) c[i * ldc + j] = sum + 3 * (in_the_middle && is("one_off"));
        }
    }
    if (is("overrun")) c[m * ldc] = 0;
    if (is("underrun")) c[-1000] = 0;
    if (is("vandal")) ((float *) a)[5] += 1;
    if (is("past_weights")) ((float *) b)[n * ldb + 100] = 0;
}
