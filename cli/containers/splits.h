/* A GGUF model in several files, which are named NAME-00001-of-00003.gguf and so on. */
#pragma once

#include "gguf.h"

/* The file, or all the splits that it is one of. */
Shards read_splits(const char *path);

/* How many splits the name says there are, or zero if it is no split's. */
size_t named_splits(const char *path);
/* The path of another split, counted from zero. */
char *split_path(const char *path, size_t number);
/* The path of the first of so many splits of a whole file. */
char *first_split_path(const char *path, size_t splits);

/* Makes a shard's metadata say that it is one of so many, or the whole model. */
void mark_split(Shard *shard, size_t splits, size_t all_tensors);
