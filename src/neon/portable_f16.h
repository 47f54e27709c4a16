/* The two f16 primitives for the portable tier, since SIMDe 0.7 lacks their intrinsics. */

enum { F16_REBIAS = (127 - 15) << 23, F16_MIN_NORMAL_AS_F32 = F16_REBIAS + F32_MIN_NORMAL };

ALWAYS_INLINE u32v load_f16(const uint8_t *src) {
    const u32v zero = {0};
    const u32v halves =
        as_high_halves((u16v)(u32v){read_uint(src, 0, 4), read_uint(src, 1, 4)}).first;
    const u32v magnitude = (halves & F32_MAGNITUDE) >> 16;
    const u32v subnormal = (u32v)(__builtin_convertvector((i32v)magnitude, f32v) * 0x1p-24F);
    const u32v rebias =
        if_greater32(magnitude, zero + 0x7bff, zero + 2 * F16_REBIAS, zero + F16_REBIAS);
    return (halves & F32_SIGN) |
           if_greater32(magnitude, zero + 0x3ff, (magnitude << 13) + rebias, subnormal);
}

ALWAYS_INLINE u32v f16_in_high_half(u32v x) {
    const u32v zero = {0};
    const u32v magnitude = x & F32_MAGNITUDE;
    const u32v clamped = min32(magnitude, zero + bits_of(65536));
    const u32v normal = (clamped - F16_REBIAS + 0xfff + (clamped >> 13 & 1)) >> 13;
    /* The last bit of 0.5 is worth the smallest f16. */
    const u32v subnormal = (u32v)((f32v)clamped + 0.5F) - bits_of(0.5F);
    const u32v number = if_greater32(clamped, zero + F16_MIN_NORMAL_AS_F32, normal, subnormal);
    return (x & F32_SIGN) | if_greater32(magnitude, zero + F32_INF, zero + 0x7e00, number) << 16;
}

ALWAYS_INLINE u16v round_to_f16(Pair pair) {
    return high_halves((Pair){f16_in_high_half(pair.first), f16_in_high_half(pair.second)});
}
