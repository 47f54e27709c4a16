/* The faults of one engine with one family, which no config or name can work around. */
#ifndef CLI_FAULTS_H
#define CLI_FAULTS_H

#include <stdbool.h>

#include "families.h"

/* Strings are lists, as in families.h. A fault holds if all the conditions that it has do. */
typedef struct Fault {
    const char *names;
    Engines engine;
    const char *reason;
    bool is_silent;    /* the engine may load the model all the same, and give wrong results */
    bool is_inherited; /* the unquantized model has it too */

    const char *layouts, *formats;
    const char *quantized;   /* fragments: such a module has one of those formats */
    const char *unquantized; /* fragments: such a matrix is not quantized */
    bool if_weight_only;
    bool if_mixed;         /* the model has several formats */
    bool if_layers_differ; /* a projection has the format in some layers only */
} Fault;

extern const Fault faults[]; /* up to one without names */

#endif
