/* How each kind of checkpoint stores a quantized weight. docs/checkpoints.md describes them. */
#ifndef CLI_LAYOUTS_H
#define CLI_LAYOUTS_H

#include "containers/shape.h"

typedef enum Layout {
    LAYOUT_NONE,
    LAYOUT_COMPRESSED_TENSORS,
    LAYOUT_COMFYUI,
    LAYOUT_MXCVT,
    /* These are only read. */
    LAYOUT_GPT_OSS,
    LAYOUT_FP8,
    LAYOUT_MODELOPT,
} Layout;

const char *layout_name(Layout layout);

/* The version of the mxcvt layout's metadata. A reader takes every version up to its own. */
enum { MXCVT_LAYOUT_VERSION = 1 };

/* What compressed-tensors' config says of weights, or of activations. */
typedef struct Strategy {
    const char *name;
    unsigned group_size;
} Strategy;

/* One format in one layout. */
typedef struct Scheme {
    Layout layout;
    const char *format; /* the library's name for it */
    const char *label;  /* the layout's */
    /* What follows the weight's name in those of its tensors. */
    const char *data, *scales, *tensor_scale;
    bool divisor; /* the tensor scale is stored as its reciprocal */
    mxcvt_packing packing;
    mxcvt_scale_layout scale_layout;
    unsigned padding; /* both axes are padded to a multiple of this */
    Strategy weights, activations;
} Scheme;

/* A list of const Scheme. */
List schemes_of(Layout layout);
/* By the library's name for the format or by the layout's; NULL if the list lacks it. */
const Scheme *find_scheme(const List *list, const char *name);

mxcvt_format scheme_format(const Scheme *scheme);

/* ComfyUI's tensor of JSON beside a weight. */
char *comfy_marker_name(const char *weight_name);

#endif
