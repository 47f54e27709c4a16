/* Repeats a conversion from C, so that the cost of a call from Python is not counted. */
#include "mxcvt.h"

#define DEFINE_REPEAT(name, arguments, ...)                                                        \
    int repeat_##name(unsigned times, __typeof__(mxcvt_##name) *function, __VA_ARGS__);            \
    int repeat_##name(unsigned times, __typeof__(mxcvt_##name) *function, __VA_ARGS__) {           \
        mxcvt_status status = MXCVT_OK;                                                            \
        while (times-- > 0 && status == MXCVT_OK)                                                  \
            status = function arguments;                                                           \
        return status;                                                                             \
    }

DEFINE_REPEAT(quantize, (dst, src, wide, options), mxcvt_tensor *dst, const void *src,
              mxcvt_type wide, const mxcvt_options *options)
DEFINE_REPEAT(dequantize, (dst, wide, src, options), void *dst, mxcvt_type wide,
              const mxcvt_tensor *src, const mxcvt_options *options)
DEFINE_REPEAT(convert, (dst, to, src, from, count, options), void *dst, mxcvt_type to,
              const void *src, mxcvt_type from, size_t count, const mxcvt_options *options)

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
