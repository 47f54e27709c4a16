/* How much of the model a plan gives each fate. */
#pragma once

#include "plan.h"

/* The steps that share a fate. */
typedef struct Tally {
    const char *fate; /* as "nvfp4 with the search rule", or the reason for skipping them */
    const Step *largest;
    size_t tensors;
    double elements;
} Tally;

typedef struct Summary {
    LIST(Tally) converted, skipped; /* largest first */
    Tally all, wide;
} Summary;

/* Why the step's weight does not get a new format, or NO_REASON if it does. */
static inline Reason reason_of(const Step *step) {
    return moves(step) && step->is_spared ? KEPT_QUANTIZED : step->reason;
}

Summary summarize(const Plan *plan);

static inline double percent_of(const Summary *summary, const Tally *tally) {
    return 100 * tally->elements / MAX(summary->all.elements, 1);
}

/* Fails if nothing is quantized, if most of an unknown model is not, or if no engine loads the
 * output, unless the user chose its activations so. */
void review_plan(const Plan *plan, const Summary *summary);
