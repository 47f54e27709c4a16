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

typedef __typeof__(mxcvt_quantize_rows) QuantizeRows;
typedef __typeof__(mxcvt_dequantize_rows) DequantizeRows;

/* Calls whichever function is given for each `batch` of the rows, from or to bf16. */
int repeat_rows(QuantizeRows *quantize, DequantizeRows *dequantize, const mxcvt_tensor *tensor,
                const mxcvt_rows *all, size_t batch, void *values);

int repeat_rows(QuantizeRows *quantize, DequantizeRows *dequantize, const mxcvt_tensor *tensor,
                const mxcvt_rows *all, size_t batch, void *values) {
    mxcvt_status status = MXCVT_OK;
    for (size_t i = 0; i + batch <= all->count && status == MXCVT_OK; i += batch) {
        const mxcvt_rows rows = {.count = batch, .indices = all->indices + i};
        status = quantize ? quantize(tensor, &rows, values, MXCVT_BF16, NULL)
                          : dequantize(values, MXCVT_BF16, tensor, &rows, NULL);
    }
    return status;
}
