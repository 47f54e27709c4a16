/* The safetensors container: reading a header, and laying one out. */
#ifndef CLI_SAFETENSORS_H
#define CLI_SAFETENSORS_H

#include "shard.h"

Shard *read_safetensors(const char *path);

/* Whether the file's header has the name of one of these tensors, which are sorted by name. A file
 * that is not in this container has none. */
bool names_a_tensor_of(const char *path, const List *tensors);

/* Places the shard's tensors, and returns its first data_start bytes. */
char *lay_out_safetensors(Shard *shard);

#endif
