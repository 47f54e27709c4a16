/* The scales of activations that a checkpoint holds beside its weights. */
#ifndef CLI_ACTIVATIONS_H
#define CLI_ACTIVATIONS_H

#include "step.h"

/* Gives the output's entries theirs: the source's where codes keep their values and every weight of
 * the scheme has one. Otherwise, if an engine needs one or the user asks, it is from the statistics
 * or else fixed. Says which. */
void give_input_scales(const Output *output, bool has_maxima);

#endif
