/* One format as one layout stores it. */
#ifndef CLI_SCHEME_H
#define CLI_SCHEME_H

#include "containers/shape.h"

typedef enum DataShape {
    AS_MATRIX, /* [rows, bytes in a row] */
    AS_BLOCKS, /* [..., blocks in a row, bytes in a block] */
    AS_BYTES,  /* flat, with the library's own type of scales; the layout records the shape */
} DataShape;

typedef struct Scheme {
    const char *format; /* the library's name for it */
    const char *label;  /* the layout's */
    /* What follows the weight's name in those of its tensors. */
    const char *data, *scales, *tensor_scale;
    DataShape data_shape;
    bool transposed;        /* the last two axes are stored swapped */
    bool divisor;           /* the tensor scale is stored as its reciprocal */
    bool boxes_scalars;     /* a lone scale has the shape [1] */
    bool scales_like_model; /* wide scales have the model's dtype */
    mxcvt_packing packing;
    mxcvt_scale_layout scale_layout;
    unsigned padding; /* both axes are padded to a multiple of this */
} Scheme;

/* A list of const Scheme, from an array. */
List scheme_list(const Scheme *schemes, size_t count);
/* By the library's name for the format or by the layout's; NULL if the list lacks it. */
const Scheme *find_scheme(const List *list, const char *name);

mxcvt_format scheme_format(const Scheme *scheme);
bool is_four_bit(const Scheme *scheme);

static inline bool has_format(const Scheme *scheme, const char *format) {
    return equal(scheme->format, format);
}

/* The library's description of a weight of this shape, with its padding. */
mxcvt_status init_padded(mxcvt_tensor *whole, const Scheme *scheme, const mxcvt_format *format,
                         const Shape *shape);

#endif
