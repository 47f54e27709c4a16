/* What becomes of each weight, and where it goes. Making a plan writes nothing. */
#ifndef CLI_PLAN_H
#define CLI_PLAN_H

#include "layouts/checkpoint.h"
#include "options.h"

typedef enum Action { COPY, WIDEN, ENCODE } Action;

typedef struct Step {
    const char *name;
    const Weight *source;
    Action action;
    const char *reason; /* why quantize leaves it wide */
    Encoded out;
    Stored *marker; /* ComfyUI's */
    const char *marker_text;
    struct Step *next_fused; /* a ring of the steps that share a tensor-level scale */

    /* Set while writing. */
    bool measured;
    _Atomic float amax;
} Step;

typedef struct OutputShard {
    Shard shard;
    List steps; /* in the order of their sources in the file */
    char *header;
} OutputShard;

typedef struct Plan {
    const Options *options;
    const Checkpoint *input;
    bool to_folder;
    const Scheme *scheme; /* NULL when dequantizing */
    mxcvt_scale_rule scale_rule;
    List steps;  /* by name */
    List shards; /* of OutputShard */
    /* Each of these may be NULL. */
    const char *index_name, *index_text, *config_text;
} Plan;

Plan *make_plan(const Options *options);

/* Of the safetensors files. */
uint64_t planned_size(const Plan *plan);

#endif
