// Shuffles and reductions within a wave on AMD.
#define shuffle_xor wave_xor

DEVICE float wave_sum(float value) {
    UNROLL for (int mask = 16; mask > 0; mask /= 2) value += shuffle_xor(value, mask);
#if WAVE == 64
    value = read_lane(value, 0) + read_lane(value, 32);
#endif
    return value;
}
