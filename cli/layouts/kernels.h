/* The shapes that the GPU kernels of vLLM and SGLang take, on one GPU and divided among several. */
#ifndef CLI_KERNELS_H
#define CLI_KERNELS_H

#include "layout.h"

/* Why the engine has no kernel for one of the weights on one GPU, or NULL. */
const char *kernel_obstacle(Engines engine, const Output *output);

/* A remark that names the usable tensor-parallel sizes up to 8, or NULL if the quantized model
 * allows all that the unquantized one does. */
const char *tensor_parallel_remark(Engines engine, const Output *output);

#endif
