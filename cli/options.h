/* The command line. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "layouts/layouts.h"

typedef enum Command { QUANTIZE, DEQUANTIZE, COMPARE, INFO } Command;

typedef struct Options {
    Command command;
    const char *paths[2];
    const char *format;
    Layout layout;               /* NONE: choose one */
    mxcvt_scale_rule scale_rule; /* DEFAULT: the format's best */
    bool dynamic_activations;
    List skip, only, include; /* globs */
    mxcvt_type dtype;         /* NONE: the model's */
    size_t threads;
    bool dry_run, force, resume, json;
} Options;

/* Exits after --help or --version, and after a mistake. */
Options parse_options(int argc, char **argv);

const char *scale_rule_name(size_t rule); /* NULL past the last */

extern const char help_text[];

#endif
