#include "plan.h"

enum { TABLES_PAY_FROM = 2048 /* elements */ };

/* The least bf16, doubled, whose product with `factor` reaches `threshold`. */
ALWAYS_INLINE unsigned least_reaching(float threshold, float factor) {
    const uint32_t below = bits_of(threshold / factor) >> 16;
    return 2 * (below + (float_of(below << 16) * factor < threshold) +
                (float_of((below + 1) << 16) * factor < threshold));
}

/* For a scale with this mantissa, and with the exponent of 1. Ties go down at 5 and at 0.25. */
ALWAYS_INLINE void find_thresholds(Thresholds *t, size_t mantissa, float factor, unsigned bias) {
    const unsigned origin = least_reaching(0x1.400002p2F, factor) - 6 * ROW;
    t->origins[mantissa] = (uint16_t)(origin - bias * ROW);
    t->low_limits[mantissa] = (uint16_t)((least_reaching(0x1.000002p-2F, factor) - origin) % ROW |
                                         (least_reaching(0.75F, factor) - origin) % ROW << 8);
    t->high_limits[mantissa] = (uint16_t)((least_reaching(1.75F, factor) - origin) % ROW);
}

static void plan_nvfp4(Plan *plan, const Kernels *kernels) {
    const ScaleRule *rule = &plan->rule;
    for (size_t m = 0; m < 8; m++)
        find_thresholds(&plan->thresholds, m, 1 / rule->tensor_scale / (1 + (float)m / 8),
                        (unsigned)rule->scale->bias);
    kernels->staircase(&plan->scale_codes, rule->element->max, rule->tensor_scale, rule->scale);
}

static bool rounds_as_shortcuts_do(const Call *call, const Codec *codec) {
    return call->options->rounding == MXCVT_ROUND_NEAREST && codec->saturate &&
           !codec->element->twos_complement;
}

QuantizeShortcut *mxcvt_make_plan(Plan *plan, const Call *call, mxcvt_type wide, size_t elements,
                                  const Codec *codec, const ScaleRule *rule) {
    const WideKernels *kernels = kernels_for(call->kernels, wide);
    if (elements < MIN_FUSED_RUN || !rounds_as_shortcuts_do(call, codec) || codec->divide)
        return NULL;
    plan->codec = *codec;
    plan->rule = *rule;
    plan->chooses_scales = false;
    if (rule->scale != &mxcvt_types[MXCVT_E4M3]) {
        find_thresholds(&plan->thresholds, 0, 1, 127);
        return kernels->encode_mx;
    }
    if (!kernels->encode_nvfp4 || elements < TABLES_PAY_FROM || !is_safe_scale(rule->tensor_scale))
        return NULL;
    plan_nvfp4(plan, call->kernels);
    return kernels->encode_nvfp4;
}

bool mxcvt_can_divide(const Call *call, mxcvt_type wide, const Codec *codec) {
    return kernels_for(call->kernels, wide)->divide && rounds_as_shortcuts_do(call, codec) &&
           codec->divide && codec->element->specials != NAN_FOR_MINUS_0;
}

bool mxcvt_make_divisors(Divisor *divisors, const Kernels *kernels, const float *factors,
                         size_t count, const TypeInfo *element) {
    for (size_t i = 0; i < count; i++) {
        if (!is_safe_scale(factors[i]))
            return false;
        kernels->divisor(&divisors[i], factors[i], element);
    }
    return true;
}
