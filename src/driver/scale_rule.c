#include "scale_rule.h"

#include "layout.h"
#include "tiling.h"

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
    uint8_t codes[MAX_TILE_BLOCKS * sizeof(float)];
    for (size_t first = 0; first < blocks; first += MAX_TILE_BLOCKS) {
        const size_t count = MIN(blocks - first, MAX_TILE_BLOCKS);
        mxcvt_load_scales(m, first, count, codes);
        /* One-byte scales are the numerous ones: a constant size lets their loop be vectorised. */
        if (!(type->bits == 8 ? codes_within(codes, count, 1, least, type->max_code)
                              : codes_within(codes, count, type->bits / 8, least, type->max_code)))
            return false;
    }
    return true;
}

static float given_tensor_scale(const mxcvt_tensor *tensor, const mxcvt_options *options) {
    if (is_positive_finite(options->tensor_scale))
        return options->tensor_scale;
    const bool in_tensor =
        options->scale_rule == MXCVT_SCALE_GIVEN && has_tensor_scale(&tensor->format);
    return in_tensor ? tensor->tensor_scale : 1;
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

uint32_t mxcvt_e8m0_carry(mxcvt_scale_rule rule, const TypeInfo *element) {
    switch (rule) {
    case MXCVT_SCALE_CEIL: return F32_MANTISSA;
    case MXCVT_SCALE_RCEIL: return F32_MANTISSA - (bits_of(element->max) & F32_MANTISSA);
    case MXCVT_SCALE_EVEN: return 1U << (22 - element->mantissa_bits);
    default: return 0;
    }
}

ScaleRule mxcvt_make_scale_rule(const mxcvt_tensor *tensor, const mxcvt_options *options) {
    const TypeInfo *element = &mxcvt_types[tensor->format.element];
    return (ScaleRule){
        .element = element,
        .scale = &mxcvt_types[tensor->format.scale],
        .carry = mxcvt_e8m0_carry(options->scale_rule, element),
        .tensor_scale = given_tensor_scale(tensor, options),
        .divide = is_wide(tensor->format.scale),
    };
}

float mxcvt_derive_tensor_scale(uint32_t amax, mxcvt_scale_rule rule) {
    if (amax >= F32_INF)
        return float_of(F32_NAN);
    /* A search needs room above the largest block's scale. */
    const float largest_scale = is_search(rule) ? 256 : 448;
    const float scale = float_of(amax) / (6 * largest_scale);
    return MAX(scale, LEAST_TENSOR_SCALE);
}
