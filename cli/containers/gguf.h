/* The GGUF container: reading a header, and laying one out.
 *
 * A shard that is read has its integers and its architecture in `metadata`. One that is written
 * keeps every value of its `gguf`, but for those in `metadata`: an integer, or null to remove it.
 */
#pragma once

#include "shard.h"

#define GGUF_ARCHITECTURE "general.architecture"
#define GGUF_SPLIT_NUMBER "split.no"
#define GGUF_SPLIT_COUNT "split.count"
#define GGUF_SPLIT_TENSORS "split.tensors.count"

enum { MAX_GGUF_HEADER = 100000000 };

/* For a split after the first. */
extern const struct GgufMetadata no_gguf_metadata;

bool is_gguf_file(const char *path);
Shard *read_gguf(const char *path);

/* Places the shard's tensors, and returns its first data_start bytes. */
char *lay_out_gguf(Shard *shard);

/* The type that holds this named format, with its scales. */
const Dtype *gguf_dtype_for(const char *format);
