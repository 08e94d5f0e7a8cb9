// Converts 16-bit activations to float32 and float32 outputs to 16 bits, because NumPy's BLAS has only float32.
#include "portability.h"
#include "../element.h"

void widen(const Element *from, float *to, i64 count) {
    for (i64 i = 0; i < count; i++) to[i] = from_element(from[i]);
}

void narrow(const float *from, Element *to, i64 count) {
    for (i64 i = 0; i < count; i++) to[i] = to_element(from[i]);
}
