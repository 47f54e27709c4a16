/* Stamps out a tier's kernels and their table. The including file defines:
 *
 *   TIER, TIER_ISA   its name, as in avx2, and its mxcvt_isa
 *   maxima, search, encode, decode, cast
 *                    bodies that take the wide type, and the rounding, as constant arguments
 *   e8m0_scales, float_scales, expand_e8m0, reciprocals, fill_noise
 */

#define PASTE(a, b) a##_##b
#define EXPAND_AND_PASTE(a, b) PASTE(a, b)
/* As in encode_bf16_nearest_avx2, for profilers. */
#define TIERED(name) EXPAND_AND_PASTE(name, TIER)

#define FOR_WIDE_TYPES(X) X(f32, MXCVT_F32) X(f16, MXCVT_F16) X(bf16, MXCVT_BF16)
#define FOR_ROUNDINGS(X, name, wide)                                                               \
    X(name##_nearest, wide, MXCVT_ROUND_NEAREST)                                                   \
    X(name##_zero, wide, MXCVT_ROUND_ZERO)                                                         \
    X(name##_stochastic, wide, MXCVT_ROUND_STOCHASTIC)

#define DEFINE_ROUNDING_KERNELS(name, wide, rounding)                                              \
    static void TIERED(encode_##name)(uint8_t *dst, const uint8_t *src, size_t count,              \
                                      const float *factors, const uint16_t *noise,                 \
                                      const Codec *codec) {                                        \
        encode(dst, src, count, factors, noise, codec, wide, rounding);                            \
    }                                                                                              \
    static void TIERED(cast_##name)(uint8_t *dst, const uint8_t *src, size_t count,                \
                                    const uint16_t *noise, const Codec *codec) {                   \
        cast(dst, src, count, noise, codec, wide, rounding);                                       \
    }

#define DEFINE_WIDE_KERNELS(name, wide)                                                            \
    static void TIERED(maxima_##name)(uint32_t *out, const uint8_t *src, size_t count,             \
                                      unsigned block_shift) {                                      \
        maxima(out, src, count, block_shift, wide);                                                \
    }                                                                                              \
    static void TIERED(search_##name)(uint8_t *stored, float *factors, const uint8_t *src,         \
                                      size_t count, unsigned block_shift, const ScaleRule *rule) { \
        search(stored, factors, src, count, block_shift, rule, wide);                              \
    }                                                                                              \
    static void TIERED(decode_##name)(uint8_t *dst, const uint8_t *src, size_t count,              \
                                      const float *factors, const Codec *codec) {                  \
        decode(dst, src, count, factors, codec, wide);                                             \
    }                                                                                              \
    FOR_ROUNDINGS(DEFINE_ROUNDING_KERNELS, name, wide)

FOR_WIDE_TYPES(DEFINE_WIDE_KERNELS)

#define LIST_ROUNDING_KERNELS(name, wide, rounding)                                                \
    .encode[rounding] = TIERED(encode_##name), .cast[rounding] = TIERED(cast_##name),

#define LIST_WIDE_KERNELS(name, wide)                                                              \
    [(wide) - MXCVT_F32] = {.maxima = TIERED(maxima_##name),                                       \
                            .search = TIERED(search_##name),                                       \
                            .decode = TIERED(decode_##name),                                       \
                            FOR_ROUNDINGS(LIST_ROUNDING_KERNELS, name, wide)},

const Kernels TIERED(mxcvt_kernels) = {
    .isa = TIER_ISA,
    .wide = {FOR_WIDE_TYPES(LIST_WIDE_KERNELS)},
    .e8m0_scales = e8m0_scales,
    .float_scales = float_scales,
    .expand_e8m0 = expand_e8m0,
    .reciprocals = reciprocals,
    .noise = fill_noise,
};
