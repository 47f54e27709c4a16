#include "outputs.h"

#include <stdlib.h>

#include "support/message.h"
#include "support/progress.h"

enum {
    SAMPLE_STRIDE = 8,        /* a sample has one band in so many */
    FACTORS_AT_ONCE = 32,     /* their sums fit in registers */
    SCRATCH_BYTES = 48 << 20, /* for the tables and the moments of all threads */
};

/* The second moments of an input: UU' for the factors U, and a diagonal for what those leave. */
typedef struct Metric {
    size_t cols, rank;
    float *diagonal, *factors;
    float median; /* of the mean squares, without those of inputs that are always zero */
} Metric;

static int ascending(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static float positive_median(const float *values, size_t count) {
    float *positive = allocate((count + 1) * sizeof *positive);
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        if (values[i] > 0)
            positive[found++] = values[i];
    }
    qsort(positive, found, sizeof *positive, ascending);
    const float median = positive[found / 2];
    release(positive);
    return median;
}

static Metric read_metric(const Input *input) {
    const Moments moments = read_moments(input, input->cols);
    const Metric metric = {input->cols, input->rank, moments.mean_squares, moments.factors,
                           positive_median(moments.mean_squares, input->cols)};
    for (size_t col = 0; col < metric.cols; col++) {
        const float *factors = metric.factors + col * metric.rank;
        float rest = metric.diagonal[col];
        for (size_t k = 0; k < metric.rank; k++)
            rest -= factors[k] * factors[k];
        metric.diagonal[col] = MAX(rest, 0);
    }
    return metric;
}

/* The sum of the squares of the row's products with `count` of the factors. */
static inline double along_factors(const Metric *metric, const float *row, size_t first,
                                   size_t count) {
    float products[FACTORS_AT_ONCE] = {0};
    for (size_t col = 0; col < metric->cols; col++) {
        for (size_t k = 0; k < count; k++)
            products[k] += row[col] * metric->factors[col * metric->rank + first + k];
    }
    double sum = 0;
    for (size_t k = 0; k < count; k++)
        sum += (double)products[k] * products[k];
    return sum;
}

/* Of the row's product with the input. */
static double mean_square(const Metric *metric, const float *row) {
    double sum = 0;
    for (size_t col = 0; col < metric->cols; col++)
        sum += (double)row[col] * row[col] * metric->diagonal[col];
    size_t done = 0;
    for (; done + FACTORS_AT_ONCE <= metric->rank; done += FACTORS_AT_ONCE)
        sum += along_factors(metric, row, done, FACTORS_AT_ONCE);
    return done < metric->rank ? sum + along_factors(metric, row, done, metric->rank - done) : sum;
}

static void add_row(Probe *probe, const Metric *metric, const float *row, float *changed) {
    double squares = 0;
    for (size_t col = 0; col < metric->cols; col++) {
        squares += (double)row[col] * row[col];
        changed[col] -= row[col];
    }
    probe->error.noise += mean_square(metric, changed);
    probe->error.signal += probe->other ? mean_square(metric, row) : 0;
    probe->error.typical_signal += squares * metric->median;
}

/* From the buffer of values to that of other values. */
static void round_band(const Probe *probe, const mxcvt_calibration *calibration, size_t rows,
                       Buffers *buffers) {
    const char *name = probe->weight->name;
    const mxcvt_format format = scheme_format(probe->scheme);
    mxcvt_tensor band;
    check(mxcvt_tensor_init(&band, &format, rows, probe->weight->cols), name);
    band.data = buffers->data;
    band.scales = buffers->scales;
    /* Values that cannot be rounded count as no error. Writing them gives the better message. */
    if (mxcvt_quantize_calibrated(&band, buffers->values, MXCVT_F32, calibration, NULL) == MXCVT_OK)
        check(mxcvt_dequantize(buffers->other_values, MXCVT_F32, &band, NULL), name);
    else
        memcpy(buffers->other_values, buffers->values, rows * band.cols * sizeof(float));
}

static void measure_matrix(void *subject, size_t piece, Buffers *buffers) {
    (void)piece;
    Probe *probe = subject;
    const size_t rows = matrix_rows_of(probe->weight), cols = probe->weight->cols,
                 band = MIN(probe->other ? 4 * BAND_ROWS : BAND_ROWS, MAX_PIECE / cols);
    mxcvt_calibration *calibration = NULL;
    if (!probe->other) {
        const mxcvt_format format = scheme_format(probe->scheme);
        calibration = make_calibration(probe->input, &format, cols);
    }
    const Metric metric = read_metric(probe->input);
    for (size_t row = 0; row < rows; row += probe->other ? band : band * SAMPLE_STRIDE) {
        const Window window = {{probe->matrix * rows + row, MIN(band, rows - row), 1},
                               {0, cols, 1}};
        read_window(probe->weight, window, dense(buffers->values, MXCVT_F32, window), buffers);
        if (probe->other)
            read_window(probe->other, window, dense(buffers->other_values, MXCVT_F32, window),
                        buffers);
        else
            round_band(probe, calibration, window.rows.count, buffers);
        for (size_t i = 0; i < window.rows.count; i++)
            add_row(probe, &metric, (float *)buffers->values + i * cols,
                    (float *)buffers->other_values + i * cols);
    }
    mxcvt_calibration_free(calibration);
    release(metric.diagonal);
    release(metric.factors);
}

void measure_outputs(LIST(Probe) probes, size_t threads) {
    LIST(Task) tasks = NULL;
    size_t scratch = 1;
    double bytes = 0;
    FOR_EACH (Probe, probe, probes) {
        const Weight *weight = probe->weight;
        const size_t moments = weight->cols * (probe->input->rank + 1) * sizeof(float);
        scratch =
            MAX(scratch, moments + (probe->other ? 0 : table_bytes(probe->input, weight->cols)));
        probe->task =
            (Task){measure_matrix, probe, 1,
                   (double)bytes_for(weight->dtype, matrix_rows_of(weight) * weight->cols)};
        bytes += probe->task.bytes;
        append(&tasks, &probe->task);
    }
    begin_progress(bytes, false);
    run_tasks(tasks, MIN(threads, MAX(SCRATCH_BYTES / scratch, 1)));
    end_progress();
    arrfree(tasks);
}
