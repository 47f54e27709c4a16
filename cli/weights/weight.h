/* A model's tensor as plain values, however it is stored, and rearranged views of one. */
#pragma once

#include "encoded.h"
#include "support/tasks.h"

typedef enum View {
    AS_STORED,  /* with a `period`, each so many rows have their own lone scale */
    TRANSPOSED, /* every `period` rows are the transpose of one of the base's matrices */
    SLICE,      /* the base's rows from `start` on; every other one if `interleaved` */
    STACK,      /* every `period` rows are a part's, or if `interleaved` two parts' in turn */
} View;

typedef LIST(const struct Weight) Weights;

typedef struct Weight {
    const char *name, *module; /* the second lacks any .weight */
    const Dtype *dtype;        /* of its plain form */
    Shape shape;
    size_t rows, cols;
    const Encoded *encoded; /* a view has its first source's */

    View view;
    const struct Weight *base;
    Weights parts;
    size_t period, start;
    bool interleaved;
} Weight;

Weight *stored_weight(const char *name, const Dtype *dtype, Shape shape, const Encoded *encoded);
Weight *view_of(const Weight *base, View view, const char *name, Shape shape);
/* With the last two axes swapped. */
const Weight *transposed(const Weight *base);

/* A stack's matrices are folded into its rows. */
static inline size_t matrix_rows_of(const Weight *weight) {
    return weight->shape.rank < 2 ? weight->rows : weight->shape.dims[weight->shape.rank - 2];
}

static inline size_t count_matrices(const Weight *weight) {
    return shape_elements(&weight->shape) > 0 ? weight->rows / matrix_rows_of(weight) : 0;
}

/* With its rows as the scheme has them. */
static inline const Weight *as_stored_in(const Scheme *scheme, const Weight *weight) {
    return scheme->transposed ? transposed(weight) : weight;
}

/* Whether it has scales: a scheme's, or those in the blocks of Q8_0, which is otherwise plain. */
static inline bool is_coded(const Weight *weight) {
    return weight->encoded->scheme || is_q8_0(weight->dtype);
}

/* FP8 without scales. */
static inline bool is_bare_fp8(const Weight *weight) { return is_fp8(weight->dtype->type); }

/* The pieces to take it in, if it is read and stored as a matrix of this size and grain. */
Grid weight_grid(const Weight *weight, size_t rows, size_t cols, size_t other_grain);

/* Where values go: element (r, c) of a window is at r * row_step + c * col_step. */
typedef struct Strided {
    void *values;
    mxcvt_type type;
    size_t row_step, col_step;
} Strided;

static inline Strided dense(void *values, mxcvt_type type, Window window) {
    return (Strided){values, type, window.cols.count, 1};
}

/* Decoding saturates, because the largest f16 may have been rounded up. */
void read_window(const Weight *weight, Window window, Strided to, Buffers *buffers);
