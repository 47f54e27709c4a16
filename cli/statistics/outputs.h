/* How much the error in a matrix changes its outputs, on the inputs that statistics describe. */
#pragma once

#include "statistics.h"

/* Each is a mean square over the tokens, summed over the rows that were measured.
 *
 * A few huge inputs can make up nearly all of the signal, and so hide noise that swamps everything
 * else. The noise's ratio to `typical_signal` tells far better what harms a model. That is the
 * signal if every input had the median mean square. */
typedef struct OutputError {
    double noise, signal, typical_signal;
} OutputError;

/* One matrix to measure, of a weight that lies as [out, in]. */
typedef struct Probe {
    Task task;
    const Weight *weight;
    size_t matrix;
    const Input *input;
    /* The weight with the error. Or else a sample of the rows is rounded in the scheme, with the
     * statistics, and the error has no `signal`. */
    const Weight *other;
    const Scheme *scheme;
    OutputError error;
} Probe;

/* Fills in each one's error. Rows have at most MAX_CALIBRATED_COLS. */
void measure_outputs(LIST(Probe) probes, size_t threads);
