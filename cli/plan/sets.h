/* The weights that an engine treats as one: siblings that it joins into a matrix, and a layer's
 * experts. Each function takes a list of Step. */
#ifndef CLI_SETS_H
#define CLI_SETS_H

#include "step.h"

/* If one of a set is not to be encoded, none is. */
void spread_reasons(const List *steps, const Model *model);
bool is_reason_of_set(const char *reason);

/* A set stays quantized as it is only if all of it does, alike. */
void widen_unlike_sets(const List *steps, const Model *model);

/* Links the rings of steps that share a tensor-level scale. */
void share_scales(const List *steps, const Model *model);

#endif
