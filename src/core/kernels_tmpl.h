/* Stamps out a tier's general kernels, and bind_general(), which puts them in a table.
 * The including file defines:
 *
 *   TIER             its name, as in avx2
 *   maxima, search, encode, encode_with_words, decode, cast
 *                    bodies that take the wide type, and the rounding, as constant arguments
 *   e8m0_scales, float_scales, expand_e8m0, pick_codes, reciprocals, stream_lines, fill_noise,
 *   round_with_feedback, narrow_to_odd
 */
#include "tier.h"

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
    static void TIERED(search_##name)(uint8_t *scales, float *factors, const uint8_t *src,         \
                                      size_t count, unsigned block_shift, const ScaleRule *rule) { \
        search(scales, factors, src, count, block_shift, rule, wide);                              \
    }                                                                                              \
    static void TIERED(encode_##name##_with_words)(uint8_t *dst, const uint8_t *src, size_t count, \
                                                   const float *factors, const uint32_t *words,    \
                                                   const Codec *codec) {                           \
        encode_with_words(dst, src, count, factors, words, codec, wide);                           \
    }                                                                                              \
    static void TIERED(decode_##name)(uint8_t *dst, const uint8_t *src, size_t count,              \
                                      const float *factors, const Codec *codec) {                  \
        decode(dst, src, count, factors, codec, wide);                                             \
    }                                                                                              \
    FOR_ROUNDINGS(DEFINE_ROUNDING_KERNELS, name, wide)

FOR_WIDE_TYPES(DEFINE_WIDE_KERNELS)

#define BIND_ROUNDING_KERNELS(name, wide, rounding)                                                \
    slots->encode[rounding] = TIERED(encode_##name);                                               \
    slots->cast[rounding] = TIERED(cast_##name);

#define BIND_WIDE_KERNELS(name, wide)                                                              \
    slots = slots_for(kernels, wide);                                                              \
    slots->maxima = TIERED(maxima_##name);                                                         \
    slots->search = TIERED(search_##name);                                                         \
    slots->encode_with_words = TIERED(encode_##name##_with_words);                                 \
    slots->decode = TIERED(decode_##name);                                                         \
    FOR_ROUNDINGS(BIND_ROUNDING_KERNELS, name, wide)

static void bind_general(Kernels *kernels) {
    WideKernels *slots;
    FOR_WIDE_TYPES(BIND_WIDE_KERNELS)
    kernels->e8m0_scales = e8m0_scales;
    kernels->float_scales = float_scales;
    kernels->feedback = round_with_feedback;
    kernels->narrow_to_odd = narrow_to_odd;
    kernels->expand_e8m0 = expand_e8m0;
    kernels->pick_codes = pick_codes;
    kernels->reciprocals = reciprocals;
    kernels->stream = stream_lines;
    kernels->noise = fill_noise;
}
