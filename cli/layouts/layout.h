/* A layout is how one kind of checkpoint stores quantized weights, and what its loaders accept.
 * Each has a file, and a row in layouts.c. docs/checkpoints.md describes them. */
#ifndef CLI_LAYOUT_H
#define CLI_LAYOUT_H

#include "models/model.h"
#include "weights/weight.h"

/* What a checkpoint says of its quantization. Only that can tell layouts apart: ModelOpt and
 * ComfyUI use the same names and shapes, with opposite nibble order. */
typedef struct Markers {
    List schemes;  /* those that its weights may be in */
    Json *weights; /* if it describes each: name -> {"format", and perhaps "shape", "dtype"} */

    /* What means nothing once weights are decoded. Globs are for tensors beside such a weight. */
    const char *const *activation_scales, *const *leftovers;
    bool has_cache_scales;
    List extras; /* of Stored: those that the probe has claimed */

    List dynamic_formats; /* those beside which the engine quantizes activations to their size */
    const Json *cache;    /* the config's description of a quantized KV cache, or NULL */
    bool has_odd_cache;   /* which is not FP8 under one scale for keys and one for values */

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

/* A weight in an output. */
typedef struct Entry {
    const char *name;
    const Weight *source;
    Encoded out;       /* without a scheme if it is wide */
    float input_scale; /* as it is stored, or zero for none */
} Entry;

typedef struct Output {
    const Model *model;
    const Files *source;
    const struct Layout *source_layout, *layout;
    Activations activations;
    List entries; /* by name */
    List stacks;  /* of Stack: those that were split */
    /* What the source declares and the output keeps: the formats whose activations the engine
     * quantizes, and the description of a quantized KV cache, or NULL. */
    List dynamic_formats;
    const Json *cache;
} Output;

/* Why an engine cannot load something. There is none if the reason is NULL. */
typedef struct Obstacle {
    const char *reason;
    /* The engine may report no error, and give wrong results. Such a reason goes into the model's
     * card, so it names nothing of the user's. */
    bool is_silent;
    bool is_inherited; /* the unquantized model meets it too, so it is no reason to refuse a run */
} Obstacle;

static inline Obstacle stops(const char *reason) { return (Obstacle){.reason = reason}; }
static inline Obstacle misloads(const char *reason) {
    return (Obstacle){reason, .is_silent = true};
}

/* A program that may load an output. */
typedef struct Loader {
    const char *name;
    const char *before, *after; /* around the output's path, they make its command */
    bool is_python;             /* and not a shell's */
    List flags, remarks;        /* of strings, which follow the command */
    Obstacle obstacle;
    bool needs_activations; /* if that is the obstacle */
} Loader;

/* One that is only read needs just probe. One that is written needs schemes, keeps_wide and loaders
 * too. Any other function may be NULL. */
typedef struct Layout {
    const char *name;
    List (*schemes)(void); /* that it is written in */
    /* Whether the files are in this layout. `markers` starts with all its schemes. */
    bool (*probe)(const Files *files, Markers *markers);
    /* Where it describes itself, besides the config's quantization_config. */
    const char *metadata_key, *side_file, *config_key;
    bool owns_metadata; /* all of it */

    bool is_gguf, is_one_file, has_one_format;
    bool has_bare_fp8; /* its loaders take FP8 without scales for a weight like any other */
    bool fuses;        /* its loaders join siblings, and a layer's experts */
    /* Whether a model folder gets it unasked. */
    bool (*is_default_for)(const Model *model);
    /* Why no loader could take any such output, or NULL. */
    const char *(*refusal)(const Output *output);
    /* What follows the name of an attention module in those of its KV cache's scales, or NULL. */
    const char *key_scale, *value_scale;
    /* Why it has no --activations dynamic or static, or NULL. */
    const char *lacks_activations;
    /* Why the engine cannot load the scheme in it, or with `for_experts` not there. */
    Obstacle (*obstacle)(Engines engine, const Family *family, const Scheme *scheme,
                         bool for_experts);
    /* To and from stacks of experts that only it has. The first adds what it splits on the way to
     * the output's list of stacks. */
    List (*restack)(Output *output, const List *weights);
    List (*unstack)(const Model *model, const List *weights);
    /* Whether stacks of experts are stored as a matrix for each. */
    bool (*splits)(const Output *output, const Scheme *scheme);
    /* Why the weight is not to be quantized, or NULL. `included`: the user asks that it be. */
    const char *(*keeps_wide)(const Output *output, const Weight *weight, const Scheme *scheme,
                              bool included);
    /* The variant of the scheme that the weight gets. */
    const Scheme *(*variant)(const Output *output, const Weight *weight, const Scheme *scheme);
    /* These add its markers: beside a quantized weight, and for all of a shard's entries. */
    void (*mark_weight)(const Output *output, const Entry *entry, Shard *shard);
    void (*mark_shard)(const Output *output, const List *entries, Shard *shard);
    /* The config's quantization_config. A layout that has one needs a folder. */
    Json *(*declare)(const Output *output);
    /* The content of its side file. */
    Json *(*describe)(const Output *output);
    /* A list of Loader. */
    List (*loaders)(const Output *output);
} Layout;

/* ---- For the layouts' own files ---- */

/* The config's quantization_config: any, or only one that names this method. */
const Json *quantization_settings(const Files *files);
const Json *settings_of_method(const Files *files, const char *method);
_Noreturn void refuse_to_read(const Files *files, const char *what);
/* The scheme in the tiles of a config's [rows, columns], which may be NULL for its own. */
const Scheme *in_tiles(const Files *files, const Scheme *scheme, const Json *tile);
/* Claims a tensor that is no weight, nor part of one. */
void claim_extra(List *extras, Stored *tensor);
/* For a layout that has one loader. The remark may be NULL. */
List one_loader(Loader loader, const char *remark);

/* The schemes of the output's entries, one for each format. */
List schemes_used(const Output *output);
/* The one with the most elements, or NULL. */
const Scheme *commonest_scheme(const Output *output);
/* Why rows of this length do not suit blocks or groups of that, or NULL. */
const char *ragged_reason(const Weight *weight, size_t block);
/* What no layout can quantize: why, or NULL. */
const char *unquantizable(const Weight *weight, const Scheme *scheme, bool takes_stacks);

/* The usual names of scales of activations. */
extern const char *const static_activation_scales[];
/* Whether its kernels would read the weight's activations under a scale that nobody measured. */
static inline bool lacks_input_scale(const Entry *entry) {
    return entry->out.scheme->assumes_input_scale && entry->input_scale == 0;
}

#endif
