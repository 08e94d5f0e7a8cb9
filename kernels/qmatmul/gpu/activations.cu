// Converts activations of any element type to int8, or from float32 to the 16 bits that BLAS multiplies.
//
// Tile:  a block of 256 threads takes 1,024 consecutive values.
// Lanes: a thread takes four consecutive values, so 8 lanes hold a group of 32.
// Archs: any GPU.
#include "../types/weights.h"
#include "../element.h"

constexpr int THREADS = 256;

// Quantises each group to signed bytes, and stores two floats with it: the scale, and the sums that the type's offsets
// need (see activation_extra).
KERNEL(THREADS) quantise(const Elements4 *__restrict__ x, u32 *__restrict__ q, Floats2 *__restrict__ scales,
                         i64 quads) {
    grid_launch_dependents();
    const i64 quad = (i64)block_x() * THREADS + thread_x();
    const Floats4 four = from_elements4(x[MIN(quad, quads - 1)]);
    float amax = 0;
    UNROLL for (int i = 0; i < 4; i++) amax = MAX(amax, MAX(four.value[i], -four.value[i]));
    UNROLL for (int mask = 4; mask > 0; mask /= 2) {
        const float other = shuffle_xor(amax, mask);
        amax = MAX(amax, other);
    }
    const float inverse = amax > 1e-36f ? 127 / amax : 0;
    u32 bytes = 0;
    float sum = 0;
    UNROLL for (int i = 0; i < 4; i++) {
        const int rounded = round_to_int(four.value[i] * inverse);
        bytes |= (u32)(rounded & 255) << 8 * i;
        sum += rounded;
    }
    UNROLL for (int mask = 2; mask > 0; mask /= 2) sum += shuffle_xor(sum, mask);
    const float second_half = shuffle_xor(sum, 4), scale = amax * (1.f / 127);
    if (quad >= quads) return;
    q[quad] = bytes;
    if (quad % 8 == 0) scales[quad / 8] = {scale, activation_extra(scale, (int)sum, (int)second_half)};
}

struct alignas(8) Halves4 { u32 low, high; };

KERNEL(THREADS) narrow(const Floats4 *__restrict__ x, Halves4 *__restrict__ halves, i64 quads) {
    grid_launch_dependents();
    const i64 quad = (i64)block_x() * THREADS + thread_x();
    if (quad >= quads) return;
    const Floats4 four = x[quad];
    halves[quad] = {to_16_bits(four.value[0]) | to_16_bits(four.value[1]) << 16,
                    to_16_bits(four.value[2]) | to_16_bits(four.value[3]) << 16};
}
