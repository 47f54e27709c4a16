/* Which file each step goes to, and the tensors that it becomes there. */
#ifndef CLI_SHARDS_H
#define CLI_SHARDS_H

#include "step.h"

typedef struct OutputShard {
    Shard shard;
    List steps; /* in the order of their sources in the file */
    char *header;
} OutputShard;

/* A list of OutputShard. `names` has one for each of the source's shards, or one for all.
 * `reference` has the metadata to imitate, or is NULL. */
List make_shards(const Output *output, const List *names, const Files *reference);

#endif
