/* Checks a call's scale rule, the scales that it gives, and those that its rows share. */
#include "check.h"
#include "driver/layout.h"
#include "driver/scale_rule.h"

static bool rule_suits(const Matrix *m, const mxcvt_options *options) {
    const mxcvt_format *format = &m->tensor->format;
    switch (options->scale_rule) {
    case MXCVT_SCALE_DEFAULT: return true;
    case MXCVT_SCALE_AMAX: return format->scale != MXCVT_NONE && format->scale != MXCVT_E8M0;
    case MXCVT_SCALE_GIVEN:
        return format->scale != MXCVT_NONE && format->packing != MXCVT_PACK_GGUF;
    case MXCVT_SCALE_SEARCH:
        return format->element == MXCVT_E2M1 && has_row_blocks(&m->geometry) &&
               options->rounding == MXCVT_ROUND_NEAREST;
    case MXCVT_SCALE_SEARCH_SUBNORMAL:
        return has_tensor_scale(format) && has_row_blocks(&m->geometry) &&
               options->rounding == MXCVT_ROUND_NEAREST;
    default: return format->scale == MXCVT_E8M0;
    }
}

/* Read as an integer, the code of a positive finite number lies between these. */
ALWAYS_INLINE bool codes_within(const uint8_t *codes, size_t count, size_t size, uint32_t least,
                                uint32_t most) {
    unsigned faults = 0;
    for (size_t i = 0; i < count; i++)
        faults |= read_uint(codes, i, size) - least > most - least;
    return !faults;
}

static bool given_scales_usable(const Matrix *m) {
    const TypeInfo *type = &mxcvt_types[m->tensor->format.scale];
    const uint32_t least = m->tensor->format.scale != MXCVT_E8M0;
    const size_t blocks = m->geometry.blocks_down * m->geometry.blocks_across;
    uint8_t codes[MAX_RUN_BLOCKS * sizeof(float)];
    for (size_t first = 0; first < blocks; first += MAX_RUN_BLOCKS) {
        const size_t count = MIN(blocks - first, MAX_RUN_BLOCKS);
        mxcvt_load_scales(m, first, count, codes);
        /* One-byte scales are the numerous ones: a constant size lets their loop be vectorised. */
        if (!(type->bits == 8 ? codes_within(codes, count, 1, least, type->max_code)
                              : codes_within(codes, count, type->bits / 8, least, type->max_code)))
            return false;
    }
    return true;
}

mxcvt_status mxcvt_check_scale_rule(const Matrix *m, const mxcvt_options *options) {
    const mxcvt_format *format = &m->tensor->format;
    if (!rule_suits(m, options))
        return MXCVT_ERROR_SCALE_RULE;
    if (is_positive_finite(options->tensor_scale) && !has_tensor_scale(format))
        return MXCVT_ERROR_TENSOR_SCALE;
    if (options->scale_rule == MXCVT_SCALE_GIVEN) {
        const bool usable =
            is_positive_finite(given_tensor_scale(m->tensor, options)) && given_scales_usable(m);
        return usable ? MXCVT_OK : MXCVT_ERROR_SCALE_VALUE;
    }
    /* The floor rule would put a NaN into one ordinary block in seven. */
    if (options->overflow == MXCVT_OVERFLOW_NONFINITE && format->scale != MXCVT_NONE)
        return MXCVT_ERROR_OVERFLOW_MODE;
    return MXCVT_OK;
}

/* ---- Shared scales ---- */

/* NVFP4's tensor scale, or that of a lone block. */
static bool has_whole_scale(const Matrix *m) {
    const mxcvt_format *format = &m->tensor->format;
    return has_tensor_scale(format) || (is_wide(format->scale) && is_one_block(&m->geometry));
}

/* Its bits. */
static uint32_t whole_scale(const mxcvt_tensor *tensor) {
    return has_tensor_scale(&tensor->format)
               ? bits_of(tensor->tensor_scale)
               : read_uint(tensor->scales, 0, wide_size(tensor->format.scale));
}

bool mxcvt_same_whole_scale(const Matrix *dst, const mxcvt_tensor *src) {
    return !has_whole_scale(dst) || whole_scale(dst->tensor) == whole_scale(src);
}

/* What a tensor of zeros has. A cache often starts so, and would then clip every row to nothing. */
static uint32_t least_whole_scale(const mxcvt_format *format) {
    return has_tensor_scale(format) ? bits_of(LEAST_TENSOR_SCALE)
                                    : 1U << mxcvt_types[format->scale].mantissa_bits;
}

/* An empty tensor takes its scale from the options alone. */
static bool options_give(uint32_t scale, const mxcvt_format *format, const mxcvt_options *options) {
    uint32_t lone = 0;
    mxcvt_tensor empty;
    if (mxcvt_tensor_init(&empty, format, 0, 0) != MXCVT_OK)
        return false;
    empty.scales = &lone;
    return mxcvt_quantize(&empty, NULL, MXCVT_F32, options) == MXCVT_OK &&
           whole_scale(&empty) == scale;
}

static bool suits_whole_scale(const Call *call, const Matrix *m) {
    const mxcvt_format *format = &m->tensor->format;
    const uint32_t scale = whole_scale(m->tensor);
    const mxcvt_options *options = call->options;
    if (is_positive_finite(options->tensor_scale))
        return bits_of(options->tensor_scale) == scale;
    if (options->scale_rule == MXCVT_SCALE_GIVEN)
        return true;
    if (is_positive_finite(options->amax))
        return options_give(scale, format, options);
    if (scale != least_whole_scale(format))
        return true;
    mxcvt_options measured = *options;
    IN_DEFAULT_FP_MODE(measured.amax = float_of(matrix_amax(call, m)));
    return options_give(scale, format, &measured);
}

mxcvt_status mxcvt_keep_shared_scales(mxcvt_options *keeping, const Call *call, const Matrix *m) {
    *keeping = *call->options;
    if (m->rows.cuts_blocks && keeping->scale_rule != MXCVT_SCALE_GIVEN)
        return MXCVT_ERROR_SHARED_SCALE;
    if (!has_whole_scale(m))
        return MXCVT_OK;
    if (!suits_whole_scale(call, m))
        return MXCVT_ERROR_SHARED_SCALE;
    if (!has_tensor_scale(&m->tensor->format)) {
        keeping->scale_rule = MXCVT_SCALE_GIVEN;
        return mxcvt_check_scale_rule(m, keeping);
    }
    keeping->tensor_scale = m->tensor->tensor_scale;
    return is_positive_finite(keeping->tensor_scale) ? MXCVT_OK : MXCVT_ERROR_SCALE_VALUE;
}
