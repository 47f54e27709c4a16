/* A checkpoint as weights: a quantized one is made of several tensors. */
#ifndef CLI_CHECKPOINT_H
#define CLI_CHECKPOINT_H

#include "layout.h"

typedef struct Checkpoint {
    Files files;
    Model model;
    const Layout *layout;
    List weights; /* of Weight, by name */
} Checkpoint;

Checkpoint *open_checkpoint(const char *path);

/* Its weights as the model has them: with stacks whole that its layout splits. */
List model_weights(const Checkpoint *checkpoint);

#endif
