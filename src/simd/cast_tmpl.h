/* From one wide type to another, through f32; and from f64 to that. */
#ifndef MXCVT_SIMD_CAST_TMPL_H
#define MXCVT_SIMD_CAST_TMPL_H

#include "round_tmpl.h"

ALWAYS_INLINE void cast_loop(uint8_t *dst, const uint8_t *src, size_t count, const uint16_t *noise,
                             const Codec *codec, mxcvt_type from, mxcvt_type to,
                             mxcvt_rounding rounding) {
    const uint32_t limit = wide_limit(&mxcvt_types[to], codec->saturate);
    const Rounder32 f16 = make_rounder32(&mxcvt_types[MXCVT_F16], codec->saturate);
    const bool stream = can_stream(dst, codec);

    for (size_t i = 0; i < count; i += LANES16) {
        prefetch(src + i * wide_size(from), WRITE_AHEAD, LANES16 * wide_size(from));
        prefetch_output(dst + i * wide_size(to), LANES16 * wide_size(to), stream);
        const bool to_nearest = to == MXCVT_F32 || rounding == MXCVT_ROUND_NEAREST;
        const Pair x = to_nearest ? load_wide(src, i, from) : load_deinterleaved(src, i, from);
        const Pair clamped = {clamp_wide(x.first, limit, F32_SIGN),
                              clamp_wide(x.second, limit, F32_SIGN)};
        if (to_nearest) {
            store_wide(dst, i, clamped, to, stream);
        } else if (to == MXCVT_BF16) {
            /* An f32 is a bf16 code and 16 bits of fraction. */
            store_or_stream(dst + 2 * i, (u32v)round_fixed(clamped, noise, i, rounding), stream);
        } else {
            const u16v signs = interleave_high_halves(x) & BF16_SIGN;
            store_or_stream(dst + 2 * i, (u32v)(round32(x, &f16, noise, i, rounding, true) | signs),
                            stream);
        }
    }
}

ALWAYS_INLINE void cast(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                        const uint16_t *noise, const Codec *codec, mxcvt_type wide,
                        mxcvt_rounding rounding) {
    (void)factors;
    switch (codec->element - mxcvt_types) {
    case MXCVT_F32: cast_loop(dst, src, count, noise, codec, wide, MXCVT_F32, rounding); break;
    case MXCVT_F16: cast_loop(dst, src, count, noise, codec, wide, MXCVT_F16, rounding); break;
    default: cast_loop(dst, src, count, noise, codec, wide, MXCVT_BF16, rounding); break;
    }
}

/* What rounding to nearest has left over tells whether it was exact, and which way it went. */
ALWAYS_INLINE u32v round_any_to_odd(Pair x) {
    const uint32_t high_half_of_inf = 0x7ff00000;
    const u32v nearest = round_to_f32(x);
    const Pair back = as_f64(nearest), left = {(u32v)((f64v)x.first - (f64v)back.first),
                                               (u32v)((f64v)x.second - (f64v)back.second)};
    const u32v high = odd_lanes(left), magnitude = high & F32_MAGNITUDE;
    const u32v inexact = if_greater32(magnitude, splat32(high_half_of_inf), splat32(0),
                                      (u32v)((magnitude | even_lanes(left)) != 0) & 1);
    return (nearest - ((high ^ nearest) >> 31 & inexact)) | inexact;
}

/* Among f32's normal numbers, it is enough to fold the bits that it lacks into its last. */
ALWAYS_INLINE u32v fold_low_bits(u32v f64) {
    const uint64_t low = (1 << (52 - 23)) - 1;
    return (u32v)(((u64v)f64 | (((u64v)f64 & low) + low)) & ~low);
}

ALWAYS_INLINE u32v load_f64_to_odd(const uint8_t *src) {
    const Pair x = {load(src), load(src + VECTOR_BYTES)};
    const u32v odd = round_to_f32((Pair){fold_low_bits(x.first), fold_low_bits(x.second)});
    const u32v magnitude = odd & F32_MAGNITUDE;
    const u32v normal = min32(max32(magnitude, splat32(F32_MIN_NORMAL + 1)), splat32(F32_MAX));
    return any_bit(magnitude ^ normal) ? round_any_to_odd(x) : odd;
}

static inline void narrow_to_odd(uint8_t *dst, const uint8_t *src, size_t count) {
    for (; count >= LANES32; count -= LANES32, src += sizeof(Pair), dst += VECTOR_BYTES) {
        prefetch_input(src, sizeof(Pair));
        store(dst, load_f64_to_odd(src));
    }
    if (count > 0) {
        uint8_t tail[sizeof(Pair)] = {0};
        const u32v narrowed = load_f64_to_odd(memcpy(tail, src, count * sizeof(double)));
        memcpy(dst, &narrowed, count * sizeof(float));
    }
}

#endif
