/* Mixture-of-experts weights, between one 3-D stack and a 2-D matrix for each expert. */
#ifndef CLI_EXPERTS_H
#define CLI_EXPERTS_H

#include "layouts/checkpoint.h"

/* The name of the experts' module, if the weight is one of its stacks; else NULL. */
char *experts_module(const Weight *weight);

/* Appends the stack's matrices or biases, as experts.<i>.gate_proj.weight and so on. Returns false
 * if the config does not say how the stack is arranged. */
bool split_stack(const Checkpoint *checkpoint, const Weight *stack, List *weights);

/* The checkpoint's weights, with the experts stacked if its model class wants them so. */
List stacked_weights(const Checkpoint *checkpoint);

#endif
