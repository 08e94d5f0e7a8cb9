// Usage: bench TYPE K N. Times `dot`, and exits with 1 if its result is wrong.
#include "dot.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_K = 1 << 14, MAX_N = 64, REPEATS = 200 };

static int8_t  narrow[MAX_K];
static int16_t wide[MAX_K], x[MAX_N * MAX_K];
static int32_t y[MAX_N];

int main(int argc, char ** argv) {
    if (argc != 4 || atoi(argv[2]) > MAX_K || atoi(argv[3]) > MAX_N) {
        return 2;
    }
    const enum type type = strcmp(argv[1], "i8") == 0 ? TYPE_I8 : TYPE_I16;
    const int k = atoi(argv[2]), n = atoi(argv[3]);
    for (int i = 0; i < n * k; i++) {
        x[i] = 1 + rand() % 100;
        narrow[i % k] = wide[i % k] = 1 + rand() % 100;
    }

    struct timespec start, end;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        dot(type, type == TYPE_I8 ? (void *) narrow : (void *) wide, x, y, k, n);
    }
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);

    for (int i = 0; i < n * k; i++) {
        y[i / k] -= wide[i % k] * x[i];
    }
    for (int j = 0; j < n; j++) {
        if (y[j] != 0) {
            fprintf(stderr, "column %d is wrong\n", j);
            return 1;
        }
    }
    const double ns = (end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec);
    printf("took %.1f ns in %ld steps\n", ns / REPEATS, dot_steps / REPEATS);
    return 0;
}
