/* The container of llama.cpp's older importance matrices, read as if it were the newer GGUF. */
#ifndef CLI_IMATRIX_DAT_H
#define CLI_IMATRIX_DAT_H

#include "shard.h"

/* After a weight's name. */
#define IMATRIX_SUMS ".in_sum2"

bool is_imatrix_dat(const char *path);
Shard *read_imatrix_dat(const char *path);

#endif
