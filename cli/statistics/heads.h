/* llama.cpp's converter reorders the value heads of some models' linear attention, and with them
 * the columns of its output projection. No other projection's columns change. */
#ifndef CLI_HEADS_H
#define CLI_HEADS_H

#include "statistics.h"

/* For a weight of a GGUF file against statistics of the original model, or the other way round.
 * Returns false if the order cannot be told. */
bool find_head_order(const Model *model, const Weight *weight, HeadOrder *order);

#endif
