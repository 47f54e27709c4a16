/* The calibrated scales of a quantized KV cache. */
#ifndef CLI_CACHE_H
#define CLI_CACHE_H

#include "layouts/checkpoint.h"
#include "step.h"

/* The checkpoint's tensor for the same scale as one of this name in any layout, or NULL. */
Stored *find_cache_scale(const Checkpoint *checkpoint, const char *name);

/* If the output's layout has a place for the input's, adds a step for each, and has the config
 * declare the cache. They hold in whatever format the weights get. */
void keep_cache_scales(Output *output, const Checkpoint *input);

#endif
