/* Which file each step goes to. These shards have their names and steps, but no tensors yet. */
#pragma once

#include "plan.h"

/* A shard for each of the input's, or one for all if the output is one file. Both functions set the
 * plan's path and its index's name. */
PlannedShards shard_like_input(Plan *plan);

/* As few shards as --max-shard-size allows, going by each step's file_bytes. `overheads` are the
 * further bytes to allow for, in the first shard and in each of the others. */
PlannedShards shard_by_size(Plan *plan, const uint64_t overheads[2]);
