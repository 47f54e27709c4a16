/* A checkpoint as weights: a quantized one is made of several tensors. */
#ifndef CLI_CHECKPOINT_H
#define CLI_CHECKPOINT_H

#include "layout.h"

typedef struct Checkpoint {
    Files files;
    Model model;
    const Layout *layout;
    const Dtype *dtype; /* of its wide weights */
    List weights;       /* of Weight, by name */
    List extras;        /* of Stored: markers, and scales of activations and of the cache */
    Markers markers;
} Checkpoint;

Checkpoint *open_checkpoint(const char *path);

/* Its weights, with experts apart that only its layout stacks. */
List unstacked_weights(const Checkpoint *checkpoint);
/* Its weights as the model has them: so, and with stacks whole that its layout splits. */
List model_weights(const Checkpoint *checkpoint);

/* With no entries yet. */
static inline Output output_from(const Checkpoint *input, const Layout *layout,
                                 Activations activations) {
    return (Output){&input->model, &input->files, input->layout, layout,
                    .activations = activations};
}

#endif
