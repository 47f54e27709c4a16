/* The safetensors container: reading a header, and laying one out. */
#ifndef CLI_SAFETENSORS_H
#define CLI_SAFETENSORS_H

#include "shard.h"

Shard *read_safetensors(const char *path);

/* Places the shard's tensors, and returns its first data_start bytes. */
char *lay_out_safetensors(Shard *shard);

#endif
