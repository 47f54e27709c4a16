/* A quantized weight as its codes, through the views that only rearrange rows. */
#ifndef CLI_CODES_H
#define CLI_CODES_H

#include "weight.h"

/* Why the scheme cannot hold the weight's codes and scales as they are, or NULL. */
const char *repacking_obstacle(const Weight *weight, const Scheme *scheme);

/* The rest are for a weight without such an obstacle, which lies as the scheme stores it. */

/* Of the matrix that has this row: a multiplier, or if asked for a divisor. */
float tensor_scale_at(const Weight *weight, size_t row, bool as_divisor);

/* The windows to move it in. */
Grid moving_grid(const Weight *weight, const Encoded *out);

/* Fills a tensor of the window's size, packed low first with row-major scales. What the source
 * lacks reads as zero. It uses the buffers that read_window() does. */
void read_codes(const Weight *weight, Window window, mxcvt_tensor *canvas, Buffers *buffers);

/* The same codes in that order, on these buffers. */
mxcvt_tensor in_plain_order(const mxcvt_tensor *tensor, void *data, void *scales);

#endif
