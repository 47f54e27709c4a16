/* What becomes of each weight, and where it goes. Making a plan writes nothing. */
#ifndef CLI_PLAN_H
#define CLI_PLAN_H

#include "layouts/checkpoint.h"
#include "request.h"
#include "shards.h"

/* A file that the plan has the whole of. */
typedef struct TextFile {
    const char *name, *content;
} TextFile;

typedef struct Plan {
    const Options *options;
    const Checkpoint *input, *reference; /* the second is --like's, or NULL */
    bool to_folder;
    Output output; /* whose entries are Steps */
    List shards;   /* of OutputShard */
    List texts;    /* of TextFile, with the config last */
    List loaders;  /* of Loader; with --like, only those that would load it wrongly */
    List inputs;   /* of File: the checkpoints', and the statistics */
} Plan;

Plan *make_plan(const Options *options);

/* Of the shards. */
uint64_t planned_size(const Plan *plan);

#endif
