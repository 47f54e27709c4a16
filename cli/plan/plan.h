/* What becomes of each weight, and where it goes. */
#pragma once

#include "engines/verdicts.h"
#include "layouts/checkpoint.h"
#include "request.h"
#include "step.h"

/* A file that the plan has the whole of. */
typedef struct TextFile {
    const char *name, *content;
} TextFile;

typedef struct PlannedShard {
    Shard shard;
    Steps steps; /* in the order of their sources in the file */
    char *header;
} PlannedShard;

typedef LIST(PlannedShard) PlannedShards;

/* Weights that --size or --bits may raise to 8 bits, all together. */
typedef struct Candidate {
    Steps steps;
    const Choice *eight_bits;
    size_t block;   /* its number in the model */
    double gain;    /* in a unit that serves only to compare candidates */
    uint64_t bytes; /* that raising it adds */
} Candidate;

typedef LIST(Candidate) Candidates;

static inline bool is_raised(const Candidate *candidate) {
    return candidate->steps[0]->choice == candidate->eight_bits;
}

typedef struct Plan {
    const Options *options;
    const Checkpoint *input, *reference; /* the second is --like's, or NULL */
    bool to_folder;
    const Statistics *statistics; /* or NULL */
    Steps steps;                  /* by name */
    Output output;                /* their entries, as the layout gets them */
    Rules rules;
    Candidates candidates;
    PlannedShards shards;
    const char *path;           /* OUT, or its first split if --max-shard-size made several */
    const char *index_name;     /* or NULL */
    LIST(const TextFile) texts; /* with the config last */
    Verdicts verdicts;          /* with --like, only those of engines that would load it wrongly */
    Texts suggestions;          /* families, if the model is not known */
    LIST(const File) inputs;    /* the checkpoints', and the statistics */
} Plan;

/* Starts again, with no steps. */
void begin_output(Plan *plan, const Layout *layout, Activations activations);
/* Sorts the steps, and has the output's entries and groups say what they now do. */
void update_output(Plan *plan);

static inline bool will_have_config(const Plan *plan) {
    return plan->to_folder && plan->input->files.config;
}

/* Whether the layout depends on the model's family, and no engine is known to have this model. */
static inline bool is_for_unknown_model(const Plan *plan) {
    return plan->output.layout->declare &&
           !(plan->input->model.claimed & (HF_ENGINES | plan->rules.engines));
}

static inline bool has_maxima(const Plan *plan) {
    return plan->statistics && plan->statistics->has_maxima;
}

/* Both need the shards. The first is a mean over the quantized weights, with their scales. */
double planned_bits(const Plan *plan);
uint64_t planned_size(const Plan *plan);
