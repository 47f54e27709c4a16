/* A tensor's type and shape. */
#ifndef CLI_SHAPE_H
#define CLI_SHAPE_H

#include "mxcvt.h"
#include "support/json.h"

enum { MAX_RANK = 8 };

typedef struct Dtype {
    const char *name;
    unsigned bits;
    mxcvt_type type; /* NONE if the command only copies it */
} Dtype;

const Dtype *dtype_named(const char *name); /* or NULL */
const Dtype *dtype_of(mxcvt_type type);

static inline bool is_wide(mxcvt_type type) { return type >= MXCVT_F32 && type <= MXCVT_BF16; }

typedef struct Shape {
    size_t rank, dims[MAX_RANK];
} Shape;

/* A shape's matrix has its last axis as columns. A vector is one column. */
size_t shape_rows(const Shape *shape);
size_t shape_cols(const Shape *shape);
size_t shape_elements(const Shape *shape);
bool same_shape(const Shape *a, const Shape *b);
char *shape_text(const Shape *shape);
Json *shape_json(const Shape *shape);
Shape parse_shape(const Json *dims, const char *path, const char *name);

#endif
