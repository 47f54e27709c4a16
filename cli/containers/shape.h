/* A tensor's type and shape. */
#pragma once

#include "mxcvt.h"
#include "support/json.h"

enum { MAX_RANK = 8 };

typedef struct Dtype {
    const char *name;
    unsigned bits;
    mxcvt_type type; /* NONE if the command only copies it */
    unsigned block;  /* if not zero, so many elements share those bits */
} Dtype;

static inline uint64_t bytes_for(const Dtype *dtype, uint64_t elements) {
    return elements / MAX(dtype->block, 1) * dtype->bits / 8;
}

const Dtype *dtype_named(const char *name); /* or NULL */
const Dtype *dtype_of(mxcvt_type type);

static inline bool is_wide(mxcvt_type type) { return type >= MXCVT_F32 && type <= MXCVT_BF16; }
static inline bool is_fp8(mxcvt_type type) { return type >= MXCVT_E4M3 && type <= MXCVT_E5M2FNUZ; }

static inline bool is_q8_0(const Dtype *dtype) { return equal(dtype->name, "Q8_0"); }
/* Whether its values can be read. */
static inline bool has_values(const Dtype *dtype) { return dtype->type || is_q8_0(dtype); }

typedef struct Shape {
    size_t rank, dims[MAX_RANK];
} Shape;

/* A shape's matrix has its last axis as columns. A vector is one column. */
size_t shape_rows(const Shape *shape);
size_t shape_cols(const Shape *shape);
size_t shape_elements(const Shape *shape);
/* With the last two axes swapped. */
Shape swapped_shape(Shape shape);
bool same_shape(const Shape *a, const Shape *b);
char *shape_text(const Shape *shape);
Json *shape_json(const Shape *shape);
/* Fails if its size could overflow. */
void check_shape(const Shape *shape, const char *path, const char *name);
Shape parse_shape(const Json *dims, const char *path, const char *name);
