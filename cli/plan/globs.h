/* The user's globs. */
#ifndef CLI_GLOBS_H
#define CLI_GLOBS_H

#include "request.h"
#include "step.h"

/* By the name of its weight or its module, or those of a stack that it is from or parts that it
 * is made of. */
bool glob_matches(const char *glob, const Step *step);
bool any_glob_matches(const List *globs, const Step *step);

/* Fails if one has no effect, and says why. */
void check_requests(const List *steps, const Options *options, const Model *model);

/* Tells where they did not do just what they say. */
void note_surprises(const List *steps, const Options *options);

#endif
