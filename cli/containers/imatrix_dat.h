/* The container of llama.cpp's older importance matrices, read as if it were the newer GGUF. */
#pragma once

#include "shard.h"

/* After a weight's name. */
#define IMATRIX_SUMS ".in_sum2"

bool is_imatrix_dat(const char *path);
Shard *read_imatrix_dat(const char *path);
