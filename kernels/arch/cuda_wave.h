// Shuffles and reductions within a wave on NVIDIA.
#define shuffle_xor wave_xor

DEVICE float wave_sum(float value) {
    UNROLL for (int mask = 16; mask > 0; mask /= 2) value += shuffle_xor(value, mask);
    return value;
}
