/* One format as one layout stores it. */
#pragma once

#include "containers/shape.h"

/* The one format that is written and that the library lacks. Only GGUF has it. */
#define Q8_0 "q8_0"

typedef enum DataShape {
    AS_MATRIX, /* [rows, bytes in a row] */
    AS_WORDS,  /* [..., 32-bit words in a row], with scales of bytes */
    AS_BLOCKS, /* [..., blocks in a row, bytes in a block] */
    AS_BYTES,  /* flat, with the library's own type of scales; the layout records the shape */
    AS_GGUF,   /* the weight's own, in a type that holds the scales too */
} DataShape;

typedef struct Scheme {
    const char *format; /* the library's name for it, or Q8_0 */
    const char *label;  /* the layout's */
    /* What follows the weight's name in those of its tensors, or with `by_module` its module's.
     * nvfp4 without a tensor scale has one of 1. */
    const char *data, *scales, *tensor_scale;
    const char *input_scale; /* after the module's name: the scale of activations, if it has one */
    bool by_module;
    DataShape data_shape;
    bool transposed;        /* the last two axes are stored swapped */
    bool swaps_back;        /* and then the bytes are, so that blocks run down the columns */
    bool swaps_data;        /* or only the data's are, and not the scales' */
    bool divisor;           /* the tensor scale and nvfp4's input scale are stored as reciprocals */
    bool boxes_scalars;     /* a lone scale has the shape [1] */
    bool scales_broadcast;  /* FP8's are [rows], or [tiles down, 1, tiles across, 1] */
    bool scales_like_model; /* wide scales have the model's dtype */
    bool needs_activations; /* the layout has no such weights with wide activations */
    bool needs_input_scale; /* and cannot have the engine find their scale */
    bool assumes_input_scale; /* its loader takes a missing scale of activations for 1 */
    mxcvt_packing packing;
    mxcvt_scale_layout scale_layout;
    unsigned padding;              /* both axes are padded to a multiple of this */
    uint32_t tile_rows, tile_cols; /* if not the format's own */
    unsigned integer_bits;         /* if not zero, the format is none of the library's */
    bool has_zero_points;
    size_t chunks;     /* if not zero, the rows are so many chunks, and tiles start again in each */
    bool shares_scale; /* the weight is a shard of a table, and the scale is the table's */
} Scheme;

typedef LIST(const Scheme) Schemes;

Schemes scheme_list(const Scheme *schemes, size_t count);
/* By the library's name for the format or by the layout's; NULL if the list lacks it. */
const Scheme *find_scheme(Schemes list, const char *name);

/* For a Conv1D, which is a Linear that is stored [in, out]. Engines transpose a tensor that is
 * called weight as they load it, and take any other as a Linear's. */
const Scheme *conv1d_scheme(const Scheme *scheme);

/* For Q8_0 it is mxint8, whose elements and blocks have the same sizes. */
mxcvt_format scheme_format(const Scheme *scheme);
unsigned element_bits(const Scheme *scheme);
static inline bool is_packed(const Scheme *scheme) { return element_bits(scheme) < 8; }

static inline bool has_format(const Scheme *scheme, const char *format) {
    return equal(scheme->format, format);
}

/* Either may be NULL, for a weight that is not quantized. */
static inline bool same_format(const Scheme *a, const Scheme *b) {
    return a && b ? has_format(a, b->format) : a == b;
}

/* Whether one scale spans all of a matrix. */
static inline bool has_lone_scale(const Scheme *scheme) {
    return scheme->tensor_scale || has_format(scheme, "fp8_tensor");
}

/* A new string. */
static inline char *module_of(const char *weight_name) {
    return without_suffix(weight_name, ".weight");
}

/* A new string: the name of one of a weight's tensors. */
char *tensor_name(const Scheme *scheme, const char *weight_name, const char *suffix);
char *input_scale_name(const Scheme *scheme, const char *weight_name);

/* The library's description of a weight of this shape, with its padding. */
mxcvt_status init_padded(mxcvt_tensor *whole, const Scheme *scheme, const mxcvt_format *format,
                         const Shape *shape);
