/* A model's tensor as plain values, however it is stored, and rearranged views of one. */
#ifndef CLI_WEIGHT_H
#define CLI_WEIGHT_H

#include "encoded.h"
#include "support/crew.h"

typedef enum View {
    AS_STORED,  /* with a `period`, each so many rows have their own lone scale */
    TRANSPOSED, /* every `period` rows are the transpose of one of the base's matrices */
    SLICE,      /* the base's rows from `start` on; every other one if `interleaved` */
    STACK,      /* every `period` rows are a part's, or if `interleaved` two parts' in turn */
} View;

typedef struct Weight {
    const char *name;
    const Dtype *dtype; /* of its plain form */
    Shape shape;
    size_t rows, cols;
    const Encoded *encoded; /* a view has its first source's */

    View view;
    const struct Weight *base;
    List parts;
    size_t period, start;
    bool interleaved;
} Weight;

Weight *stored_weight(const char *name, const Dtype *dtype, Shape shape, const Encoded *encoded);
Weight *view_of(const Weight *base, View view, const char *name, Shape shape);
/* With the last two axes swapped. */
const Weight *transposed(const Weight *base);

/* FP8 without scales. */
static inline bool is_bare_fp8(const Weight *weight) { return is_fp8(weight->dtype->type); }

/* The pieces to take it in, if it is read and stored as a matrix of this size and grain. */
Grid weight_grid(const Weight *weight, size_t rows, size_t cols, size_t other_grain);

/* Where values go: element (r, c) of a window is at r * row_step + c * col_step. */
typedef struct Canvas {
    void *values;
    mxcvt_type type;
    size_t row_step, col_step;
} Canvas;

static inline Canvas dense(void *values, mxcvt_type type, Window window) {
    return (Canvas){values, type, window.cols.count, 1};
}

/* Decoding saturates, because the largest f16 may have been rounded up. */
void read_window(const Weight *weight, Window window, Canvas canvas, Buffers *buffers);

#endif
