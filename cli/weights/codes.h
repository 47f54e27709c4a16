/* A quantized weight as its codes, through the views that only rearrange rows. */
#pragma once

#include "reason.h"
#include "weight.h"

/* Why the scheme cannot hold the weight's codes and scales as they are. */
Reason repacking_obstacle(const Weight *weight, const Scheme *scheme);

/* The rest are for a weight without such an obstacle, which lies as the scheme stores it. */

/* Of the matrix that has this row: a multiplier, or if asked for a divisor. */
float tensor_scale_at(const Weight *weight, size_t row, bool as_divisor);

/* nvfp4's block scales can trade a power of two with its tensor scale. These give the exponents
 * that all of the weight's can be raised by, from `least` to `most`, so that each is a normal
 * number. There is none if `least` is the greater. */
typedef struct Shifts {
    int least, most;
} Shifts;

Shifts normalizing_shifts(const Weight *weight);

/* The windows to move it in. */
Grid moving_grid(const Weight *weight, const Encoded *out);

/* Fills a tensor of the window's size, packed low first with row-major scales. What the source
 * lacks reads as zero. It uses the buffers that read_window() does. Unless `tensor_scale` is zero,
 * nvfp4's block scales are made to go with that one, which must leave them exact. */
void read_codes(const Weight *weight, Window window, float tensor_scale, mxcvt_tensor *plain_codes,
                Buffers *buffers);

/* The same codes in that order, on these buffers. */
mxcvt_tensor in_plain_order(const mxcvt_tensor *tensor, void *data, void *scales);
