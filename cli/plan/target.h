/* What the options ask quantize to write: a layout, a format in it, and a scale rule. */
#ifndef CLI_TARGET_H
#define CLI_TARGET_H

#include "request.h"

typedef struct Target {
    const Layout *layout;
    List schemes; /* the layout's */
    const Scheme *scheme;
    mxcvt_scale_rule scale_rule;
    Activations activations;
} Target;

/* A list of Target, best first: where the user left a choice, the best may find nothing to
 * quantize. `has_config`: the output will have one. */
List find_targets(const Options *options, const Model *model, bool has_config);

#endif
