/* Which weights are encoded, which keep their codes, and why the others stay as they are. */
#ifndef CLI_SELECT_H
#define CLI_SELECT_H

#include "step.h"
#include "target.h"

/* Makes the output's entries, which are Steps, and its list of stacks. The entries of quantized
 * weights get their scheme, but no tensors yet. */
void select_weights(Output *output, const List *weights, const Target *target,
                    const Options *options);

#endif
