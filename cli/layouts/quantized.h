/* Gathers a checkpoint's tensors into weights: a quantized one is made of several. */
#ifndef CLI_QUANTIZED_H
#define CLI_QUANTIZED_H

#include "checkpoint.h"

/* Fills in its layout and weights. */
void find_weights(Checkpoint *checkpoint);

#endif
