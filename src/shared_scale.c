#include "shared_scale.h"

#include "driver/amax.h"
#include "driver/scale_rule.h"

uint32_t mxcvt_whole_scale(const mxcvt_tensor *tensor) {
    return has_tensor_scale(&tensor->format)
               ? bits_of(tensor->tensor_scale)
               : read_uint(tensor->scales, 0, wide_size(tensor->format.scale));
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
           mxcvt_whole_scale(&empty) == scale;
}

static bool suits_whole_scale(const Call *call, const Matrix *m) {
    const mxcvt_format *format = &m->tensor->format;
    const uint32_t scale = mxcvt_whole_scale(m->tensor);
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
    measured.amax = float_of(mxcvt_matrix_amax(call, m));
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
