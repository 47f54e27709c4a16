/* The calls on flat arrays: casts, packed-8 and amax. */
#include "check.h"

static mxcvt_status convert(void *dst, mxcvt_type to, const void *src, mxcvt_type from,
                            size_t count, const Pk8Words *pk8, const mxcvt_options *options) {
    Call call;
    TRY(mxcvt_check_options(&call, options));
    if (count > PTRDIFF_MAX / MAX(source_bytes(from), sizeof(float)))
        return MXCVT_ERROR_TOO_LARGE;
    const Pk8Words words = pk8 ? *pk8 : (Pk8Words){0};
    const size_t word_bytes = divide_up(count, PK8_BLOCK) * sizeof(uint32_t);
    const Buffer buffers[] = {{dst, packed_size(count, mxcvt_types[to].bits)},
                              {src, packed_size(count, mxcvt_types[from].bits)},
                              {words.scales, pk8 ? word_bytes : 0},
                              {words.random, words.random ? word_bytes : 0}};
    TRY(check_buffers(buffers, COUNT_OF(buffers), 1));
    IN_DEFAULT_FP_MODE(mxcvt_convert_array(&call, dst, to, src, from, count, pk8));
    return MXCVT_OK;
}

static bool is_writable(mxcvt_type type) { return is_wide(type) || is_float_element(type); }

mxcvt_status mxcvt_convert(void *dst, mxcvt_type dst_type, const void *src, mxcvt_type src_type,
                           size_t count, const mxcvt_options *options) {
    if (!is_writable(dst_type) ||
        !(is_writable(src_type) || src_type == MXCVT_E8M0 || src_type == MXCVT_F64))
        return MXCVT_ERROR_CONVERT_TYPE;
    return convert(dst, dst_type, src, src_type, count, NULL, options);
}

static mxcvt_status check_pk8_types(mxcvt_type element, mxcvt_type wide) {
    return !is_element(element) ? MXCVT_ERROR_ELEMENT_TYPE
           : !is_wide(wide)     ? MXCVT_ERROR_WIDE_TYPE
                                : MXCVT_OK;
}

mxcvt_status mxcvt_pk8_encode(void *dst, mxcvt_type dst_type, const void *src, mxcvt_type src_type,
                              size_t count, const float *scales, const uint32_t *random,
                              const mxcvt_options *options) {
    TRY(check_pk8_types(dst_type, src_type));
    if (random && !is_fp8(dst_type))
        return MXCVT_ERROR_RANDOM_WORDS;
    return convert(dst, dst_type, src, src_type, count,
                   &(Pk8Words){(const uint8_t *)scales, 23, (const uint8_t *)random}, options);
}

mxcvt_status mxcvt_pk8_decode(void *dst, mxcvt_type dst_type, const void *src, mxcvt_type src_type,
                              size_t count, const uint32_t *scale_words, unsigned scale_byte,
                              const mxcvt_options *options) {
    TRY(check_pk8_types(src_type, dst_type));
    if (scale_byte > 3)
        return MXCVT_ERROR_SCALE_BYTE;
    return convert(dst, dst_type, src, src_type, count,
                   &(Pk8Words){(const uint8_t *)scale_words, 8 * scale_byte, NULL}, options);
}

mxcvt_status mxcvt_amax(float *amax, const void *src, mxcvt_type src_type, size_t count,
                        const mxcvt_options *options) {
    Call call;
    TRY(mxcvt_check_options(&call, options));
    if (!is_source(src_type))
        return MXCVT_ERROR_WIDE_TYPE;
    if (count > PTRDIFF_MAX / source_bytes(src_type))
        return MXCVT_ERROR_TOO_LARGE;
    const Buffer buffers[] = {{amax, sizeof *amax}, {src, count * source_bytes(src_type)}};
    TRY(check_buffers(buffers, COUNT_OF(buffers), 1));

    uint32_t found;
    IN_DEFAULT_FP_MODE(found = mxcvt_find_amax(&call, src, src_type, 1, count, count));
    const uint32_t bits = found > F32_INF ? F32_NAN : found;
    memcpy(amax, &bits, sizeof bits);
    return MXCVT_OK;
}
