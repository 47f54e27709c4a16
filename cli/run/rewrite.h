/* The side files that say how a model is quantized: its card, and Mistral's params.json. */
#ifndef CLI_REWRITE_H
#define CLI_REWRITE_H

#include "plan/plan.h"

/* The file's content in the output, or NULL if it is copied as it is. */
const char *rewritten(const Plan *plan, const char *name);

#endif
