#include "statistics.h"

#include <math.h>

#include "support/message.h"

float calibrated_scale(float amax, int largest) {
    enum { HEADROOM = 2 }; /* since other text reaches further */
    return fmaxf(amax / (float)largest * HEADROOM, 0x1p-100F);
}

void refuse_statistics(const Statistics *statistics, const char *why) {
    const char *model = string_at(statistics->source, "model");
    fail("%s: these are another model's statistics (%s%s); collect this one's with mxcvt calibrate",
         statistics->shard->file.path, model ? text("they are of %s, and ", model) : "", why);
}

size_t column_in_statistics(HeadOrder order, size_t column) {
    if (order.width == 0)
        return column;
    const size_t head = column / order.width;
    return (head % order.inner * order.outer + head / order.inner) * order.width +
           column % order.width;
}

/* Takes over `values`, which has `each` for every column. */
static float *in_weight_order(const Input *input, float *values, size_t each, size_t padded) {
    if (input->order.width == 0)
        return values;
    float *ordered = allocate(padded * each * sizeof *ordered);
    for (size_t col = 0; col < input->cols; col++)
        memcpy(ordered + col * each, values + column_in_statistics(input->order, col) * each,
               each * sizeof *ordered);
    release(values);
    return ordered;
}

/* As f32, with zeros after them. */
static float *read_floats(const Stored *tensor, size_t first, size_t count, size_t padded) {
    float *values = allocate(padded * sizeof *values);
    if (count == 0)
        return values;
    const size_t size = tensor->dtype->bits / 8;
    void *stored = allocate(count * size);
    read_stored(tensor, stored, count * size, first * size);
    cast(values, MXCVT_F32, stored, tensor->dtype->type, count);
    release(stored);
    return values;
}

Moments read_moments(const Input *input, size_t cols) {
    float *mean_squares = read_floats(input->mean_squares, input->first, input->cols, cols),
          *factors = read_floats(input->factors, 0, input->cols * input->rank, cols * input->rank);
    return (Moments){in_weight_order(input, mean_squares, 1, cols),
                     in_weight_order(input, factors, input->rank, cols)};
}

mxcvt_calibration *make_calibration(const Input *input, const mxcvt_format *format, size_t cols) {
    const Moments moments = read_moments(input, cols);
    mxcvt_calibration *calibration = NULL;
    const mxcvt_status status = mxcvt_calibration_create(
        &calibration, format, cols, moments.mean_squares, moments.factors, input->rank);
    if (status != MXCVT_OK)
        check(status, text("%s: %s", input->mean_squares->shard->file.path, input->name));
    release(moments.mean_squares);
    release(moments.factors);
    return calibration;
}
