/* Codes that are only read, since the library has no format for them: FP8 in odd tiles, and
 * compressed-tensors' integers. */
#pragma once

#include "encoded.h"
#include "support/tasks.h"

/* For a scheme of integers. Finds the shape and any zero points, or returns false. */
bool fit_integers(Encoded *encoded, Tensors tensors, const char *weight_name, Shape *shape);

/* Leaves the window's values as f32 in the buffer of data. It starts on a multiple of COL_GRAIN. */
void read_foreign(const Encoded *encoded, Window window, Buffers *buffers);
