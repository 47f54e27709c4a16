/* The output's config.json. */
#ifndef CLI_CONFIG_H
#define CLI_CONFIG_H

#include "layouts/checkpoint.h"

/* The source's, but for how it is quantized: as `reference` is, if that is not NULL. `dtype` is
 * that of what is decoded, or NONE. */
Json *make_config(const Output *output, const Checkpoint *reference, mxcvt_type dtype);

#endif
