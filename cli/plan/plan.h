/* What becomes of each weight, and where it goes. Making a plan writes nothing. */
#ifndef CLI_PLAN_H
#define CLI_PLAN_H

#include "layouts/checkpoint.h"
#include "shards.h"
#include "target.h"

typedef struct Plan {
    const Options *options;
    const Checkpoint *input;
    bool to_folder;
    const Target *target; /* NULL when dequantizing */
    Output output;        /* whose entries are Steps */
    List shards;          /* of OutputShard */
    /* Each of these may be NULL. */
    const char *index_text, *config_text;
} Plan;

Plan *make_plan(const Options *options);

/* Of the shards. */
uint64_t planned_size(const Plan *plan);

#endif
