#include <stdint.h>

enum type { TYPE_I8, TYPE_I16 };

// The steps of all loops so far. Unlike a time, this count is the same on every machine.
extern long dot_steps;

// y[j] is the dot product of w, which has k values of the type, with column j of x. n is 1 or a multiple of 4.
void dot(enum type type, const void * w, const int16_t * x, int32_t * y, int k, int n);
