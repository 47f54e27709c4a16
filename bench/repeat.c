/* Repeats a conversion from C, so that the cost of a call from Python is not counted. */
#include "mxcvt.h"

typedef __typeof__(mxcvt_quantize) Quantize;

int repeat_quantize(unsigned times, Quantize *quantize, mxcvt_tensor *dst, const void *src,
                    mxcvt_type wide, const mxcvt_options *options);

int repeat_quantize(unsigned times, Quantize *quantize, mxcvt_tensor *dst, const void *src,
                    mxcvt_type wide, const mxcvt_options *options) {
    mxcvt_status status = MXCVT_OK;
    while (times-- > 0 && status == MXCVT_OK)
        status = quantize(dst, src, wide, options);
    return status;
}
