/* Where a file of statistics says that it came from. docs/calibration.md lists the keys. */
#pragma once

#include "containers/shard.h"

#define STATISTICS_METADATA_KEY "mxcvt_statistics"

/* From the file's metadata under that key. NULL if it does not say. */
Json *read_source(const Json *record);

/* A new string, such as "8192 tokens of train.jsonl, collected from SmolLM2 with seed 0". */
char *describe_source(const Json *source);
