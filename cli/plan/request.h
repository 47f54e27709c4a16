/* What the user asks for. */
#ifndef CLI_REQUEST_H
#define CLI_REQUEST_H

#include "layouts/layout.h"

typedef enum Command { QUANTIZE, DEQUANTIZE, COMPARE, INFO } Command;

typedef struct Options {
    Command command;
    const char *paths[2];
    const char *format;
    const Layout *layout;        /* NULL: choose one */
    mxcvt_scale_rule scale_rule; /* DEFAULT: the format's best */
    Activations activations;
    List skip, only, include; /* globs */
    mxcvt_type dtype;         /* NONE: the model's */
    size_t threads;
    bool dry_run, force, resume, json;
} Options;

/* NULL past the last. */
static inline const char *scale_rule_name(size_t rule) {
    return (const char *[]){
        "default", "floor", "ceil", "rceil", "even", "amax", "search", NULL}[rule];
}

#endif
