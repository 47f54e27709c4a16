/* The side files that say how a model is quantized: its card, and Mistral's params.json. */
#ifndef CLI_REWRITE_H
#define CLI_REWRITE_H

#include "plan/plan.h"

/* A list of TextFile, by name: those of the side files that are not copied as they are. A model
 * without a card gets one if an engine would load it wrongly. */
List rewrite_side_files(const Plan *plan, const List *names);

#endif
