#include "statistics.h"

#include "support/message.h"

void refuse_statistics(const Statistics *statistics, const char *why) {
    fail("%s: these are another model's statistics (%s); collect this one's with python -m "
         "mxcvt.calibrate",
         statistics->shard->file.path, why);
}

/* As f32, with zeros after them. */
static float *read_floats(const Stored *tensor, size_t first, size_t count, size_t padded) {
    float *values = allocate(padded * sizeof *values);
    if (count == 0)
        return values;
    const size_t size = tensor->dtype->bits / 8;
    void *stored = allocate(count * size);
    read_stored(tensor, stored, count * size, first * size);
    check(mxcvt_convert(values, MXCVT_F32, stored, tensor->dtype->type, count, NULL), tensor->name);
    release(stored);
    return values;
}

mxcvt_calibration *make_calibration(const Input *input, const mxcvt_format *format, size_t cols) {
    float *mean_squares = read_floats(input->mean_squares, input->first, input->cols, cols),
          *factors = read_floats(input->factors, 0, input->cols * input->rank, cols * input->rank);
    mxcvt_calibration *calibration = NULL;
    const mxcvt_status status =
        mxcvt_calibration_create(&calibration, format, cols, mean_squares, factors, input->rank);
    if (status != MXCVT_OK)
        check(status, text("%s: %s", input->mean_squares->shard->file.path, input->name));
    release(mean_squares);
    release(factors);
    return calibration;
}
