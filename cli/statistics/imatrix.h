/* llama.cpp's importance matrices: for each weight, the sums of its inputs' squares. */
#ifndef CLI_IMATRIX_H
#define CLI_IMATRIX_H

#include "statistics.h"

/* The shard's tensors are sorted by name. `weights` are the model's. */
const Statistics *read_imatrix(const Shard *shard, const Model *model, const List *weights);

#endif
