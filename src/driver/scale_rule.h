/* Which scale rules suit a format, and the constants that carry them out. */
#ifndef MXCVT_DRIVER_SCALE_RULE_H
#define MXCVT_DRIVER_SCALE_RULE_H

#include "check.h"

/* Checks the options that concern scales, and any scales that the caller gave. */
mxcvt_status mxcvt_check_scale_rule(const Matrix *matrix, const mxcvt_options *options);

/* Its tensor_scale is the one given, or 1. */
ScaleRule mxcvt_make_scale_rule(const mxcvt_tensor *tensor, const mxcvt_options *options);

/* NVFP4's tensor scale for a tensor whose largest magnitude has these bits. */
float mxcvt_derive_tensor_scale(uint32_t amax, mxcvt_scale_rule rule);
#define LEAST_TENSOR_SCALE 0x1p-120F

/* See ScaleRule. */
uint32_t mxcvt_e8m0_carry(mxcvt_scale_rule rule, const TypeInfo *element);

static inline bool is_search(mxcvt_scale_rule rule) {
    return rule == MXCVT_SCALE_SEARCH || rule == MXCVT_SCALE_SEARCH_SUBNORMAL;
}

#endif
