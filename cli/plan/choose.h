/* Chooses among the targets that the options allow, and refuses what its layout cannot hold. */
#ifndef CLI_CHOOSE_H
#define CLI_CHOOSE_H

#include "layouts/checkpoint.h"
#include "request.h"

/* For quantize and repack. `has_config`: the output will have one. */
Output choose_output(const Checkpoint *input, const List *weights, const Options *options,
                     bool has_config);

#endif
