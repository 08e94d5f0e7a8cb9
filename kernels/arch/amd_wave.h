// Shuffles and reductions within a wave on AMD. Every lane of the wave must be active.
//
// They use DPP, which lets a vector instruction read another lane's register, and so avoid the trip through the LDS
// crossbar that ds_bpermute makes. A DPP row is 16 consecutive lanes.

// Values of dpp_ctrl, from the ISA manuals.
enum DppControl {
    DPP_XOR_1 = 0xb1,          // quad_perm:[1,0,3,2]
    DPP_XOR_2 = 0x4e,          // quad_perm:[2,3,0,1]
    DPP_XOR_3 = 0x1b,          // quad_perm:[3,2,1,0]
    DPP_XOR_7 = 0x141,         // row_half_mirror
    DPP_XOR_8 = 0x128,         // row_ror:8
    DPP_ROW_BCAST_15 = 0x142,  // each row reads the last lane of the row before it; GCN and CDNA only
    DPP_ROW_BCAST_31 = 0x143,  // rows 2 and 3 read lane 31; GCN and CDNA only
};

template <DppControl CONTROL> DEVICE float dpp(float value) {
    const int moved = __builtin_amdgcn_update_dpp(0, __builtin_bit_cast(int, value), CONTROL, 0xf, 0xf, true);
    return __builtin_bit_cast(float, moved);
}

// GCN and CDNA have no DPP control for a mask of 16, so that one goes through LDS there: reduce with lanes_sum instead.
//
// Every form is computed and one is selected. With branches, hipRTC 6.3 fails to unroll a caller's loop over the mask.
DEVICE float shuffle_xor(float value, int mask) {
    const float xor_1 = dpp<DPP_XOR_1>(value), xor_2 = dpp<DPP_XOR_2>(value), xor_8 = dpp<DPP_XOR_8>(value);
    const float xor_4 = dpp<DPP_XOR_3>(dpp<DPP_XOR_7>(value));
    float other = wave_xor(value, mask);
    other = mask == 1 ? xor_1 : other;
    other = mask == 2 ? xor_2 : other;
    other = mask == 4 ? xor_4 : other;
    other = mask == 8 ? xor_8 : other;
#if !defined(__GFX8__) && !defined(__GFX9__)
    const u32 bits = __builtin_bit_cast(u32, value);
    const u32 xor_16 = __builtin_amdgcn_permlanex16(bits, bits, 0x76543210, 0xfedcba98, false, false);
    other = mask == 16 ? __builtin_bit_cast(float, xor_16) : other;
#endif
    return other;
}

// Returns the sum over each aligned run of LANES lanes, a power of two, in all of its lanes.
template <int LANES> DEVICE float lanes_sum(float value) {
    static_assert(LANES <= WAVE && (LANES & (LANES - 1)) == 0, "the runs must divide the wave");
    if (LANES >= 2) value += dpp<DPP_XOR_1>(value);
    if (LANES >= 4) value += dpp<DPP_XOR_2>(value);
    // The four lanes of a quad now agree, so any lane of the other quad will do.
    if (LANES >= 8) value += dpp<DPP_XOR_7>(value);
    if (LANES >= 16) value += dpp<DPP_XOR_8>(value);
    if (LANES < 32) return value;
#if defined(__GFX8__) || defined(__GFX9__)
    value += dpp<DPP_ROW_BCAST_15>(value);
    if (LANES == 64) return read_lane(value + dpp<DPP_ROW_BCAST_31>(value), 63);
    const float lower = read_lane(value, 31), upper = read_lane(value, 63);
    return thread_x() & 32 ? upper : lower;
#else
    value += shuffle_xor(value, 16);
    return LANES == 64 ? read_lane(value, 0) + read_lane(value, 32) : value;
#endif
}

DEVICE float wave_sum(float value) { return lanes_sum<WAVE>(value); }
