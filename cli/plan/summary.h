/* How much of the model a plan gives each fate. */
#ifndef CLI_SUMMARY_H
#define CLI_SUMMARY_H

#include "plan.h"

/* The steps that share a fate. */
typedef struct Tally {
    const char *fate; /* as "nvfp4 with the search rule", or the reason for skipping them */
    const Step *largest;
    size_t tensors;
    double elements;
} Tally;

typedef struct Summary {
    List converted, skipped; /* of Tally, largest first */
    Tally all, wide;
} Summary;

Summary summarize(const Plan *plan);

static inline double percent_of(const Summary *summary, const Tally *tally) {
    return 100 * tally->elements / MAX(summary->all.elements, 1);
}

#endif
