/* The user's globs. */
#pragma once

#include "request.h"
#include "step.h"

/* By the name of its weight or its module, or those of a stack that it is from or parts that it
 * is made of. */
bool glob_matches(const char *glob, const Step *step);
bool any_glob_matches(Texts globs, const Step *step);

/* Fails if one has no effect, and says why. */
void check_requests(Steps steps, const Options *options, const Model *model);

/* Fails if one of --extract's names none of the steps. */
void check_extracted(Steps steps, Texts globs);

/* Tells where they did not do just what they say. */
void note_surprises(Steps steps, const Options *options);
