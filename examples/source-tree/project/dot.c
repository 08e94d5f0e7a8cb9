#include "dot.h"

#include <stdbool.h>

long dot_steps;

static inline __attribute__((always_inline)) int weight(enum type type, const void * w, int i) {
    return type == TYPE_I8 ? ((const int8_t *) w)[i] : ((const int16_t *) w)[i];
}

static inline __attribute__((always_inline)) void tile(
        enum type type, int J, int unroll, bool check_tail, const void * w, const int16_t * x, int32_t * y, int k) {
    int32_t sums[4] = {0};
    int i = 0, steps = 0;
    for (; i + unroll <= k; i += unroll, steps++) {
        for (int j = 0; j < J; j++) {
            for (int u = 0; u < unroll; u++) {
                sums[j] += weight(type, w, i + u) * x[j * k + i + u];
            }
        }
    }
    if (check_tail) {
        for (steps++; i < k; i++, steps++) {
            for (int j = 0; j < J; j++) {
                sums[j] += weight(type, w, i) * x[j * k + i];
            }
        }
    }
    for (int j = 0; j < J; j++) {
        y[j] = sums[j];
    }
    dot_steps += steps;
}

void dot(enum type type, const void * w, const int16_t * x, int32_t * y, int k, int n) {
    const int J = n == 1 ? 1 : 4;
#define CASE(type_, J_, unroll, check_tail)                               \
    _Static_assert(J_ * unroll <= 32, "too many values in registers");    \
    if (type == type_ && J == J_) {                                       \
        for (int j = 0; j < n; j += J_) {                                 \
            tile(type_, J_, unroll, check_tail, w, x + j * k, y + j, k);  \
        }                                                                 \
    }
#include "config.h"
}
