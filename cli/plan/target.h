/* What the options ask to be written: a layout, and formats in it with their scale rules. */
#ifndef CLI_TARGET_H
#define CLI_TARGET_H

#include "request.h"
#include "step.h"

typedef struct Target {
    const Layout *layout;
    List schemes; /* the layout's */
    List choices; /* by rank; none when repacking */
    Activations activations;
    bool is_tentative; /* the next takes its place if engines cannot load the whole model in it */
} Target;

/* A list of Target, best first: where the user left a choice, the best may find nothing to
 * quantize. `has_config`: the output will have one. */
List find_targets(const Options *options, const Files *files, const Model *model, bool has_config);

/* Fails unless the files can become such a layout's. */
void check_layout(const Layout *layout, const Files *files, bool needs_config, bool has_config);

/* The user's rule if the format takes it, and otherwise its best. */
mxcvt_scale_rule choose_rule(const Options *options, const char *name, mxcvt_format format);

#endif
