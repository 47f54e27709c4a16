/* The constants that carry out a scale rule. */
#ifndef MXCVT_DRIVER_SCALE_RULE_H
#define MXCVT_DRIVER_SCALE_RULE_H

#include "matrix.h"

/* Its reciprocal over any E4M3 scale is still finite. */
#define LEAST_TENSOR_SCALE 0x1p-120F

static inline float given_tensor_scale(const mxcvt_tensor *tensor, const mxcvt_options *options) {
    if (is_positive_finite(options->tensor_scale))
        return options->tensor_scale;
    const bool in_tensor =
        options->scale_rule == MXCVT_SCALE_GIVEN && has_tensor_scale(&tensor->format);
    return in_tensor ? tensor->tensor_scale : 1;
}

/* See ScaleRule. */
static inline uint32_t e8m0_carry(mxcvt_scale_rule rule, const TypeInfo *element) {
    switch (rule) {
    case MXCVT_SCALE_CEIL: return F32_MANTISSA;
    case MXCVT_SCALE_RCEIL: return F32_MANTISSA - (bits_of(element->max) & F32_MANTISSA);
    case MXCVT_SCALE_EVEN: return 1U << (22 - element->mantissa_bits);
    default: return 0;
    }
}

/* Its tensor_scale is the one given, or 1. */
static inline ScaleRule make_scale_rule(const mxcvt_tensor *tensor, const mxcvt_options *options) {
    const TypeInfo *element = &mxcvt_types[tensor->format.element];
    return (ScaleRule){
        .element = element,
        .scale = &mxcvt_types[tensor->format.scale],
        .carry = e8m0_carry(options->scale_rule, element),
        .tensor_scale = given_tensor_scale(tensor, options),
        .divide = is_wide(tensor->format.scale),
        .subnormal = false,
    };
}

/* NVFP4's, for a tensor whose largest magnitude has these bits. */
static inline float derive_tensor_scale(uint32_t amax, mxcvt_scale_rule rule) {
    if (amax >= F32_INF)
        return float_of(F32_NAN);
    /* A search needs room above the largest block's scale. */
    const float largest_scale = is_search(rule) ? 256 : 448;
    const float scale = float_of(amax) / (6 * largest_scale);
    return MAX(scale, LEAST_TENSOR_SCALE);
}

#endif
