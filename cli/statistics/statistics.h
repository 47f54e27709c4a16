/* What a file says of the inputs that a model's weights are multiplied by. */
#pragma once

#include "models/model.h"
#include "weights/weight.h"

/* A weight's columns as a grid of heads, which the statistics have transposed. All zero if the two
 * have the same order. */
typedef struct HeadOrder {
    /* The weight has `outer` runs of `inner` heads of `width` columns. */
    size_t outer, inner, width;
} HeadOrder;

/* The statistics' column for one of the weight's. */
size_t column_in_statistics(HeadOrder order, size_t column);

enum { KEYS, VALUES }; /* what a KV cache holds */

/* Of one matrix. Those that read the same input may share it. */
typedef struct Input {
    const char *name;
    size_t cols, rank;
    const Stored *mean_squares; /* or any multiple of them, */
    size_t first;               /* from this element on */
    const Stored *factors;      /* NULL if the rank is 0 */
    float amax;                 /* 0 if it is not known */
    HeadOrder order;
    size_t tokens; /* that it saw, or 0 if that is not known */
    /* If it is an attention module's, the largest of that one's KEYS and VALUES. Otherwise NULL. */
    Stored *cache_amax[2];
} Input;

typedef struct Statistics {
    const Shard *shard;
    bool has_maxima;
    const Model *model;
    /* The input of one of the weight's matrices, or NULL. It fails if the file is another
     * model's. */
    const Input *(*find)(const struct Statistics *statistics, const Weight *weight, size_t matrix);
    const char *mismatch; /* why the file as a whole is another model's, or NULL */
    bool could_have_cache_ranges;
    size_t cache_ranges; /* how many attention modules have them */
    const Json *source;  /* see source.h; NULL if the file does not say */
} Statistics;

enum {
    BAND_ROWS = 32,                /* that the library rounds side by side, with calibration */
    MAX_CALIBRATED_COLS = 1 << 16, /* a band of longer rows would not fit a thread's buffers */
};

/* The memory of the library's tables, as mxcvt.h gives it. */
static inline size_t table_bytes(const Input *input, size_t cols) {
    return cols * (8 * input->rank + 140);
}

/* For values of which calibration saw up to `amax`, in a format that ends at `largest`. */
float calibrated_scale(float amax, int largest);

_Noreturn void refuse_statistics(const Statistics *statistics, const char *why);

/* An input's arrays, in the order of the weight's columns. The caller releases both. */
typedef struct Moments {
    float *mean_squares, *factors;
} Moments;

/* Both are for rows of `cols`, which may include padding. The second makes the library's tables. */
Moments read_moments(const Input *input, size_t cols);
mxcvt_calibration *make_calibration(const Input *input, const mxcvt_format *format, size_t cols);

/* Fails unless all its values are finite. `weights` are the model's. */
const Statistics *open_statistics(const char *path, const Model *model, Weights weights);

/* For each kind of file. The shard's tensors are sorted by name, as are `weights`. */
const Statistics *read_collected(const Shard *shard, const Model *model, Weights weights);
const Statistics *read_imatrix(const Shard *shard, const Model *model, Weights weights);

/* For a weight of a GGUF file against statistics of the original model, or the other way round.
 * Returns false if the order cannot be told. */
bool find_head_order(const Model *model, const Weight *weight, HeadOrder *order);
