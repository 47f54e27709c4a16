/* The safetensors container: reading a header, and laying one out. */
#pragma once

#include "shard.h"

Shard *read_safetensors(const char *path);

/* Whether it starts as such a file does. */
bool is_safetensors_file(const char *path);

/* New strings: those in the file's header that have a dot, as the names of tensors do. A file that
 * is not in this container has none. */
Texts dotted_names(const char *path);
/* Whether one of those is the name of one of these tensors, which are sorted by name. */
bool names_a_tensor_of(const char *path, Tensors tensors);

/* Places the shard's tensors, and returns its first data_start bytes. */
char *lay_out_safetensors(Shard *shard);
