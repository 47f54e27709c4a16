/* A checkpoint as weights: a quantized one is made of several tensors. */
#pragma once

#include "layout.h"

typedef struct Checkpoint {
    Files files;
    Model model;
    const Layout *layout;
    const Dtype *dtype; /* of its wide weights */
    Weights weights;    /* by name */
    Tensors extras;     /* markers, and scales of activations and of the cache */
    Markers markers;
} Checkpoint;

Checkpoint *open_checkpoint(const char *path, const Catalog *catalog);

/* Its weights, with experts apart that only its layout stacks. */
Weights unstacked_weights(const Checkpoint *checkpoint);
/* Its weights as the model has them: so, and with stacks whole that its layout splits. */
Weights model_weights(const Checkpoint *checkpoint);
