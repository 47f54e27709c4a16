/* A layout is how one kind of checkpoint names its quantized weights, and describes them.
 * Each has a file, and a row in layouts.c. docs/checkpoints.md describes them. */
#pragma once

#include "models/experts.h"

enum { TILE = 128 }; /* fp8_block's */

/* What a checkpoint says of its quantization. Only that can tell layouts apart: ModelOpt and
 * ComfyUI use the same names and shapes, with opposite nibble order. */
typedef struct Markers {
    const Model *model; /* for the probe */
    Schemes schemes;    /* those that its weights may be in */
    Json *weights;      /* if it describes each: name -> {"format", and perhaps "shape", "dtype"} */

    /* What means nothing once weights are decoded. Globs are for tensors beside such a weight. */
    const char *activation_scales, *leftovers;
    bool has_cache_scales;
    Tensors extras; /* those that the probe has claimed */

    Texts dynamic_formats; /* those beside which the engine quantizes activations to their size */
    const Json *cache;     /* the config's description of a quantized KV cache, or NULL */
    bool has_odd_cache;    /* which is not FP8 under one scale for keys and one for values */

    bool is_complete;      /* its tensors' types say all, so the rest need no scrutiny */
    bool scales_all_codes; /* a narrow weight without scales is damage, */
    const Json *unscaled;  /* unless its module is in this array */
} Markers;

typedef enum Activations {
    ACTIVATIONS_AUTO,
    ACTIVATIONS_NONE,
    ACTIVATIONS_DYNAMIC,
    ACTIVATIONS_STATIC
} Activations;

static inline bool asks_for_activations(Activations mode) { return mode >= ACTIVATIONS_DYNAMIC; }

/* The weights that an output has in one format. Those whose scheme needs activations are a group
 * apart from any that do not. */
typedef struct FormatGroup {
    const Scheme *scheme;
    bool has_experts, has_input_scales;
    bool quantizes_activations; /* the config has the engine do that */
    double elements;
} FormatGroup;

/* A weight in an output. */
typedef struct Entry {
    const char *name;
    const Weight *source;
    Encoded out;              /* without a scheme if it is wide */
    float input_scale;        /* as it is stored, or zero for none */
    const FormatGroup *group; /* NULL if it is wide */
} Entry;

typedef LIST(const Entry) Entries;

/* What a plan has decided, for the layout to describe. */
typedef struct Output {
    const Model *model;
    const Files *source;
    const struct Layout *source_layout, *layout;
    Activations activations;
    Entries entries; /* by name */
    LIST(FormatGroup) groups;
    Stacks stacks; /* those that were split */
    /* Those whose activations the engine quantizes, because the source declares so. */
    Texts dynamic_formats;
    /* The source's description of a quantized KV cache, or "FP8", or NULL. */
    const Json *cache;
} Output;

/* One that is only read needs just probe, and one that is written needs schemes too. */
typedef struct Layout {
    const char *name;
    Schemes (*schemes)(void); /* that it is written in */
    /* Whether the files are in this layout. `markers` starts with all its schemes. */
    bool (*probe)(const Files *files, Markers *markers);
    /* Where it describes itself, besides the config's quantization_config. */
    const char *metadata_key, *side_file, *config_key;
    bool owns_metadata; /* all of it */

    /* What a weight gets that needs more than 4 or 6 bits: the first of these that can be had. */
    const char *eight_bit_formats[2];

    bool is_gguf, is_one_file, has_one_format;
    bool has_bare_fp8;  /* its loaders take FP8 without scales for a weight like any other */
    bool fuses;         /* its loaders join siblings, and a layer's experts */
    bool splits_stacks; /* it holds only Linears, so a stack becomes one for each expert */
    bool lists_names;   /* its config has no patterns for the wide modules */
    /* What follows the name of an attention module in those of its KV cache's scales, or NULL. */
    const char *key_scale, *value_scale;
    /* Why it has no --activations dynamic or static, or NULL. */
    const char *lacks_activations;

    /* These add its markers: beside a quantized weight, and for all of a shard's entries. */
    void (*mark_weight)(const Output *output, const Entry *entry, Shard *shard);
    void (*mark_shard)(const Output *output, Entries entries, Shard *shard);
    /* The config's quantization_config. A layout that has one needs a folder. */
    Json *(*declare)(const Output *output);
    /* The content of its side file. */
    Json *(*describe)(const Output *output);
} Layout;

/* Whether the layout stores the module's weight in conv1d_scheme(). MLX saves it as a Linear. */
static inline bool is_conv1d(const Layout *layout, const Model *model, const char *module) {
    return layout->declare && !model->is_mlx_own && matches(model->family.conv1d, module);
}

/* NULL if the output has no such weights. */
FormatGroup *find_group(const Output *output, const char *format);
/* That of the group with the most elements, or NULL. */
const Scheme *commonest_scheme(const Output *output);

/* ---- For the layouts' own files ---- */

/* The config's quantization_config: any, or only one that names this method. */
const Json *quantization_settings(const Files *files);
const Json *settings_of_method(const Files *files, const char *method);
_Noreturn void refuse_to_read(const Files *files, const char *what);
/* The scheme in the tiles of a config's [rows, columns], which may be NULL for its own. */
const Scheme *in_tiles(const Files *files, const Scheme *scheme, const Json *tile);
/* Claims a tensor that is no weight, nor part of one. */
void claim_extra(Tensors *extras, Stored *tensor);
/* A mark_shard that records the stacks that were split. */
void mark_stacks(const Output *output, Entries entries, Shard *shard);

/* The usual names of scales of activations. */
extern const char static_activation_scales[];
/* Whether its kernels would read the weight's activations under a scale that nobody measured. */
static inline bool lacks_input_scale(const Entry *entry) {
    return entry->out.scheme->assumes_input_scale && entry->input_scale == 0;
}
