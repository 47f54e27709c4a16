/* The tensors that a scheme makes of a weight: finding them in a file, and adding them to one. */
#pragma once

#include "weight.h"

/* Claims them among `tensors`, which are sorted by name, or returns NULL if they do not fit.
 * `shape` is the one that the layout records, or has rank 0. */
const Weight *claim_tensors(Tensors tensors, const char *name, const Scheme *scheme, Shape shape,
                            const Dtype *dtype);

/* Zero unless the tensor is one wide value. */
float lone_value(const Stored *tensor);

/* The largest scale of activations that the weight or any of its parts has, as a multiplier, or 0.
 */
float largest_input_scale(const Weight *weight);

/* `weight` lies as the scheme stores it. `model_dtype` may be NULL. */
Encoded add_tensors(Shard *shard, const Weight *weight, const Scheme *scheme,
                    const Dtype *model_dtype);
/* Tensors with the same names, types and shapes as another checkpoint's. */
Encoded add_tensors_like(Shard *shard, const Encoded *other);
/* The bytes that add_tensors() would add. */
uint64_t size_in_scheme(const Weight *weight, const Scheme *scheme, const Dtype *model_dtype);
/* Of the tensors that add_tensors() made. */
void release_names(const Encoded *out);
