/* --like: each weight becomes the tensors that another checkpoint has for it. That checkpoint's
 * config then holds for the output too, so no table of families has a say. */
#ifndef CLI_LIKE_H
#define CLI_LIKE_H

#include "layouts/checkpoint.h"
#include "request.h"

/* Makes the output's entries, which are Steps, and its list of stacks. */
void imitate(Output *output, const Checkpoint *input, const List *weights,
             const Checkpoint *reference, const Options *options);

#endif
