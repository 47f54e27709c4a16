/* The scales of activations that a checkpoint holds beside its weights. */
#ifndef CLI_ACTIVATIONS_H
#define CLI_ACTIVATIONS_H

#include "step.h"

/* Gives the output's entries theirs: the source's where codes keep their values and every weight of
 * the scheme has one, and otherwise a fixed one if an engine needs it. Says which. */
void give_input_scales(const Output *output);

#endif
