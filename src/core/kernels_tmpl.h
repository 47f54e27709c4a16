/* Defines a tier's general kernels, and the functions that put them in a table.
 *
 * Parameters:
 *   TIER  the tier's name, as in avx2
 *   maxima, search, encode, cast, encode_with_words, decode
 *         bodies that take the wide type, and for two the rounding, as constant arguments
 *   the plain functions that are bound by name below
 */
#include "tier.h"

#define DEFINE_ENCODE_KERNEL(name, body, ...)                                                      \
    static void TIERED(name)(uint8_t *dst, const uint8_t *src, size_t count, const float *factors, \
                             const void *noise, const Codec *codec) {                              \
        body(dst, src, count, factors, noise, codec, __VA_ARGS__);                                 \
    }

#define FOR_ROUNDINGS(X, slot, type)                                                               \
    X(slot, type, NEAREST) X(slot, type, ZERO) X(slot, type, STOCHASTIC)
#define DEFINE_ROUNDING(slot, type, mode)                                                          \
    DEFINE_ENCODE_KERNEL(slot##_##type##_##mode, slot, MXCVT_##type, MXCVT_ROUND_##mode)
#define BIND_ROUNDING(slot, type, mode)                                                            \
    SLOTS(type).slot[MXCVT_ROUND_##mode] = TIERED(slot##_##type##_##mode);

#define DEFINE_GENERAL(unused, type)                                                               \
    static void TIERED(maxima_##type)(uint32_t *out, const uint8_t *src, size_t count,             \
                                      unsigned block_shift) {                                      \
        maxima(out, src, count, block_shift, MXCVT_##type);                                        \
    }                                                                                              \
    static void TIERED(search_##type)(uint8_t *scales, float *factors, const uint8_t *src,         \
                                      size_t count, unsigned block_shift, const ScaleRule *rule) { \
        search(scales, factors, src, count, block_shift, rule, MXCVT_##type);                      \
    }                                                                                              \
    static void TIERED(decode_##type)(uint8_t *dst, const uint8_t *src, size_t count,              \
                                      const float *factors, const Codec *codec) {                  \
        decode(dst, src, count, factors, codec, MXCVT_##type);                                     \
    }                                                                                              \
    DEFINE_ENCODE_KERNEL(encode_with_words_##type, encode_with_words, MXCVT_##type)                \
    FOR_ROUNDINGS(DEFINE_ROUNDING, encode, type)                                                   \
    FOR_ROUNDINGS(DEFINE_ROUNDING, cast, type)

#define BIND_ROUNDINGS(slot, type) FOR_ROUNDINGS(BIND_ROUNDING, slot, type)

FOR_WIDE_TYPES(DEFINE_GENERAL, )

static void bind_general(Kernels *kernels) {
    FOR_WIDE_TYPES(BIND, maxima)
    FOR_WIDE_TYPES(BIND, search)
    FOR_WIDE_TYPES(BIND_ROUNDINGS, encode)
    FOR_WIDE_TYPES(BIND_ROUNDINGS, cast)
    FOR_WIDE_TYPES(BIND, encode_with_words)
    FOR_WIDE_TYPES(BIND, decode)
    kernels->e8m0_scales = e8m0_scales;
    kernels->float_scales = float_scales;
    kernels->feedback = round_with_feedback;
    kernels->narrow_to_odd = narrow_to_odd;
    kernels->noise = fill_noise;
}

/* Apart, since a compiler vectorises the scalar tier's as well as SIMDe does. */
static inline void bind_simple_loops(Kernels *kernels) {
    kernels->expand_e8m0 = expand_e8m0;
    kernels->pick_codes = pick_codes;
    kernels->reciprocals = reciprocals;
    kernels->stream = stream_lines;
}
