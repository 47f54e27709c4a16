/* Writing some rows must not change a scale that others have too. */
#ifndef MXCVT_SHARED_SCALE_H
#define MXCVT_SHARED_SCALE_H

#include "check.h"

/* NVFP4's tensor scale, or that of a lone block. */
static inline bool has_whole_scale(const Matrix *m) {
    const mxcvt_format *format = &m->tensor->format;
    return has_tensor_scale(format) || (is_wide(format->scale) && is_one_block(&m->geometry));
}

/* Its bits, where there is one. */
uint32_t mxcvt_whole_scale(const mxcvt_tensor *tensor);

/* `keeping` gets the call's options, changed so that they use the tensor's scale as it is. */
mxcvt_status mxcvt_keep_shared_scales(mxcvt_options *keeping, const Call *call, const Matrix *m);

#endif
