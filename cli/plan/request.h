/* What the user asks for. */
#pragma once

#include "engines/limits.h"
#include "layouts/layout.h"

typedef enum Command { QUANTIZE, DEQUANTIZE, REPACK, COMPARE, INFO } Command;

/* --set GLOB=FORMAT, or without a glob --format. */
typedef struct Setting {
    const char *glob, *format;
} Setting;

typedef struct Options {
    Command command;
    const char *paths[2];
    LIST(const Setting) settings; /* with --format's first */
    const char *like;             /* a checkpoint's path, in place of all that selects */
    const Layout *layout;         /* NULL: choose one */
    mxcvt_scale_rule scale_rule;  /* DEFAULT: the format's best */
    const char *calibration;      /* the path of statistics, or NULL */
    Activations activations;
    bool fp8_cache;                     /* --kv-cache fp8 */
    uint64_t size;                      /* the most bytes in the files of weights, or 0 */
    double bits;                        /* the most for a quantized weight, on average, or 0 */
    uint64_t max_shard_size;            /* the most bytes in one of those files, or 0 */
    Texts skip, only, include, extract; /* globs */
    mxcvt_type dtype;                   /* NONE: the model's */
    const Catalog *catalog;             /* with --models and --family */
    const EngineData *engines;
    const char *base_model; /* its name on the Hub, or NULL */
    Texts public_words;     /* the command line as a card gives it, with no paths */
    size_t threads;
    bool dry_run, force, resume, json, progress;
} Options;

static inline bool has_size_limit(const Options *options) {
    return options->size || options->bits > 0;
}

/* Each is NULL past the last. */
static inline const char *activations_name(size_t mode) {
    return (const char *[]){"auto", "none", "dynamic", "static", NULL}[mode];
}

static inline const char *scale_rule_name(size_t rule) {
    return (const char *[]){
        "default", "floor", "ceil", "rceil", "even", "amax", "search", NULL}[rule];
}
