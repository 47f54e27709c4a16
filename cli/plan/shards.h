/* Which file each step goes to, and the tensors that it becomes there. */
#ifndef CLI_SHARDS_H
#define CLI_SHARDS_H

#include "step.h"

typedef struct OutputShard {
    Shard shard;
    List steps; /* in the order of their sources in the file */
    char *header;
} OutputShard;

/* A list of OutputShard. Each weight goes to a shard named as its source's, or all to one with
 * `only_name`. `dtype` is that of what is decoded, or NONE. */
List make_shards(const Output *output, const Layout *layout, const char *only_name,
                 mxcvt_type dtype);

#endif
